# Three brokers that are also the controllers, for Kubernetes 1.28 or later. Clients bootstrap from minnow:9092.
# Build the image from the Dockerfile, push it to your registry, and put its name below.
# Any pod may read and write on port 9092: see docs/security.md for logins.
# The console, the API, metrics and backups are not on the network. Reach them with: kubectl port-forward minnow-0 8092
apiVersion: v1
kind: Service
metadata:
  name: minnow-nodes
spec:
  clusterIP: None
  # The nodes must find each other before any of them is ready.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: minnow
  ports:
    - {name: kafka, port: 9092}
    - {name: controller, port: 9093}
---
apiVersion: v1
kind: Service
metadata:
  name: minnow
spec:
  selector:
    app.kubernetes.io/name: minnow
  ports:
    - {name: kafka, port: 9092}
---
# Whoever reaches the controller port can change all metadata, so only the brokers may.
# This needs a network plug-in that enforces policies.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: minnow
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: minnow
  policyTypes: [Ingress]
  ingress:
    - ports:
        - {port: 9092}
    - from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: minnow
      ports:
        - {port: 9093}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: minnow
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: minnow
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: minnow
spec:
  serviceName: minnow-nodes
  replicas: 3
  # The first node is not ready until it has the others.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: minnow
  template:
    metadata:
      labels:
        app.kubernetes.io/name: minnow
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: minnow
      containers:
        - name: minnow
          image: minnow:local
          env:
            - name: NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - name: KAFKA_NODE_ID
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"}
            - name: DOMAIN
              value: minnow-nodes.$(NAMESPACE).svc
            - name: KAFKA_LISTENERS
              value: PLAINTEXT://:9092,CONTROLLER://:9093
            - name: KAFKA_ADVERTISED_LISTENERS
              value: PLAINTEXT://minnow-$(KAFKA_NODE_ID).$(DOMAIN):9092
            - name: KAFKA_CONTROLLER_QUORUM_VOTERS
              value: 0@minnow-0.$(DOMAIN):9093,1@minnow-1.$(DOMAIN):9093,2@minnow-2.$(DOMAIN):9093
            - name: KAFKA_DEFAULT_REPLICATION_FACTOR
              value: "3"
            - name: KAFKA_MIN_INSYNC_REPLICAS
              value: "2"
            - name: MINNOW_HTTP
              value: 127.0.0.1:8092
          ports:
            - {name: kafka, containerPort: 9092}
            - {name: controller, containerPort: 9093}
          # There is no liveness probe: a broker that cannot go on exits, and a restart does not help one that waits.
          readinessProbe:
            exec:
              command: [wget, -q, -O, /dev/null, "http://127.0.0.1:8092/readyz"]
            periodSeconds: 2
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/kafka/data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
