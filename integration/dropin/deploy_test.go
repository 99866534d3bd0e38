package dropin

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/minnow/minnow/integration/harness"
)

func TestTheComposeFileStartsAHealthyBroker(t *testing.T) {
	t.Parallel()
	var compose struct {
		Services map[string]struct {
			Environment map[string]string
			Healthcheck struct{ Test []string }
		}
	}
	i := newImage(t)
	harness.Must(t, yaml.Unmarshal([]byte(i.rewrite(t, readFile(t, harness.Root(t), "deploy/compose.yaml"))), &compose))
	var variables strings.Builder
	for name, value := range compose.Services["kafka"].Environment {
		fmt.Fprintf(&variables, "%s=%s\n", name, value)
	}
	container := i.start(variables.String())
	harness.Output(t, i.command("", compose.Services["kafka"].Healthcheck.Test[1:]...))
	exercise(t, i.published())
	wantOK(t, "http://localhost:"+i.of(t, "8092")+"/")
	stopCleanly(t, container)
}

func wantOK(t *testing.T, url string) {
	t.Helper()
	if err := checkOK(url); err != nil {
		t.Error(err)
	}
}

func checkOK(url string) error {
	response, err := http.Get(url)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", url, response.Status)
	}
	return nil
}

// container is the part of a pod that decides how the broker starts.
type container struct {
	Env []struct {
		Name, Value string
		ValueFrom   struct {
			FieldRef struct {
				FieldPath string `yaml:"fieldPath"`
			} `yaml:"fieldRef"`
		} `yaml:"valueFrom"`
	}
	ReadinessProbe struct {
		Exec struct{ Command []string }
	} `yaml:"readinessProbe"`
}

func readStatefulSet(t *testing.T) (replicas int, pod container) {
	for decoder := yaml.NewDecoder(strings.NewReader(readFile(t, harness.Root(t), "deploy/kubernetes/minnow.yaml"))); ; {
		var resource struct {
			Kind string
			Spec struct {
				Replicas int
				Template struct {
					Spec struct{ Containers []container }
				}
			}
		}
		err := decoder.Decode(&resource)
		if errors.Is(err, io.EOF) {
			t.Fatal("there is no StatefulSet")
		}
		if harness.Must(t, err); resource.Kind == "StatefulSet" {
			return resource.Spec.Replicas, resource.Spec.Template.Spec.Containers[0]
		}
	}
}

// variables expands a container's environment as Kubernetes does.
func (c container) variables(index int) string {
	fields := map[string]string{"metadata.namespace": "shop", "metadata.labels['apps.kubernetes.io/pod-index']": fmt.Sprint(index)}
	var references []string
	var lines strings.Builder
	for _, variable := range c.Env {
		value := strings.NewReplacer(references...).Replace(variable.Value) + fields[variable.ValueFrom.FieldRef.FieldPath]
		references = append(references, "$("+variable.Name+")", value)
		fmt.Fprintf(&lines, "%s=%s\n", variable.Name, value)
	}
	return lines.String()
}

func TestTheStatefulSetFormsAClusterThatSurvivesARollingRestart(t *testing.T) {
	t.Parallel()
	replicas, spec := readStatefulSet(t)
	images, pods := make([]*image, replicas), make([]*harness.Process, replicas)
	for index := range images {
		images[index] = newImage(t)
	}
	// This stands in for the headless service's DNS.
	podAddress := regexp.MustCompile(`minnow-(\d)\.minnow-nodes\.shop\.svc:(\d+)`)
	launch := func(index int) {
		pods[index] = harness.Start(t, images[index].command(podAddress.ReplaceAllStringFunc(spec.variables(index), func(address string) string {
			parts := podAddress.FindStringSubmatch(address)
			return "127.0.0.1:" + images[parts[1][0]-'0'].of(t, parts[2])
		})))
	}
	for index := range pods {
		launch(index)
	}
	for _, pod := range pods {
		awaitRunning(pod)
	}
	endpoint := images[0].published()
	endpoint.Replicas = -1
	exercise(t, endpoint)

	for index, pod := range pods {
		stopCleanly(t, pod)
		launch(index)
		awaitRunning(pods[index])
		probe := spec.ReadinessProbe.Exec.Command
		// As in a rollout, the next pod waits until this one's replicas have caught up.
		url := images[index].rewrite(t, probe[len(probe)-1])
		harness.Eventually(t, func() error { return checkOK(url) })
	}
	topics, err := endpoint.Admin(t).ListTopics(harness.Context(t))
	harness.Must(t, err)
	if got := topics["exercise"].Partitions[0].Replicas; len(got) != 3 || len(endpoint.ReadCommitted(t, "exercise")) != 1 {
		t.Errorf("the record is gone, or its replicas are %v", got)
	}
}

func TestTheStatefulSetOpensOnlyTheClientPortToOtherPods(t *testing.T) {
	t.Parallel()
	_, spec := readStatefulSet(t)
	wantText(t, spec.variables(0), "\nMINNOW_HTTP=127.0.0.1:8092\n")

	type selector struct {
		MatchLabels map[string]string `yaml:"matchLabels"`
	}
	var rules []string
	for document := range strings.SplitSeq(readFile(t, harness.Root(t), "deploy/kubernetes/minnow.yaml"), "\n---\n") {
		var resource struct {
			Spec struct {
				PodSelector selector `yaml:"podSelector"`
				Ingress     []struct {
					From  []map[string]selector
					Ports []struct{ Port int }
				}
			}
		}
		harness.Must(t, yaml.Unmarshal([]byte(document), &resource))
		for _, rule := range resource.Spec.Ingress {
			rules = append(rules, fmt.Sprint("to ", resource.Spec.PodSelector, " on ", rule.Ports, " from ", rule.From))
		}
	}
	const brokers = "{map[app.kubernetes.io/name:minnow]}"
	want := "to " + brokers + " on [{9092}] from []\nto " + brokers + " on [{9093}] from [map[podSelector:" + brokers + "]]"
	if got := strings.Join(rules, "\n"); got != want {
		t.Errorf("the network policy allows\n%s\nwant\n%s", got, want)
	}
}
