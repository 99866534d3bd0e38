package config

// The keys for TLS.
const (
	SSLKeystoreLocation                String = "ssl.keystore.location"
	SSLKeystorePassword                String = "ssl.keystore.password"
	SSLKeystoreType                    String = "ssl.keystore.type"
	SSLKeystoreKey                     String = "ssl.keystore.key"
	SSLKeystoreCertificateChain        String = "ssl.keystore.certificate.chain"
	SSLKeyPassword                     String = "ssl.key.password"
	SSLTruststoreLocation              String = "ssl.truststore.location"
	SSLTruststorePassword              String = "ssl.truststore.password"
	SSLTruststoreType                  String = "ssl.truststore.type"
	SSLTruststoreCertificates          String = "ssl.truststore.certificates"
	SSLClientAuth                      String = "ssl.client.auth"
	SSLEnabledProtocols                List   = "ssl.enabled.protocols"
	SSLProtocol                        String = "ssl.protocol"
	SSLCipherSuites                    List   = "ssl.cipher.suites"
	SSLEndpointIdentificationAlgorithm String = "ssl.endpoint.identification.algorithm"
	SSLPrincipalMappingRules           String = "ssl.principal.mapping.rules"
)

// The keys for SASL.
const (
	SASLEnabledMechanisms                 List   = "sasl.enabled.mechanisms"
	SASLJAASConfig                        String = "sasl.jaas.config"
	SASLServerCallbackHandlerClass        String = "sasl.server.callback.handler.class"
	SASLServerMaxReceiveSize              Int32  = "sasl.server.max.receive.size"
	SASLKerberosPrincipalToLocalRules     List   = "sasl.kerberos.principal.to.local.rules"
	SASLKerberosServiceName               String = "sasl.kerberos.service.name"
	OAuthJWKSEndpointURL                  String = "sasl.oauthbearer.jwks.endpoint.url"
	OAuthJWKSEndpointRefreshMs            Int64  = "sasl.oauthbearer.jwks.endpoint.refresh.ms"
	OAuthJWKSEndpointRetryBackoffMaxMs    Int64  = "sasl.oauthbearer.jwks.endpoint.retry.backoff.max.ms"
	OAuthExpectedAudience                 List   = "sasl.oauthbearer.expected.audience"
	OAuthExpectedIssuer                   String = "sasl.oauthbearer.expected.issuer"
	OAuthAllowUnverifiedAudience          Bool   = "sasl.oauthbearer.allow.unverified.audience"
	OAuthAllowUnverifiedIssuer            Bool   = "sasl.oauthbearer.allow.unverified.issuer"
	OAuthClockSkewSeconds                 Int32  = "sasl.oauthbearer.clock.skew.seconds"
	OAuthSubClaimName                     String = "sasl.oauthbearer.sub.claim.name"
	ConnectionsMaxReauthMs                Int64  = "connections.max.reauth.ms"
	ConnectionFailedAuthenticationDelayMs Int32  = "connection.failed.authentication.delay.ms"
	SecurityInterBrokerProtocol           String = "security.inter.broker.protocol"
	SASLMechanismInterBrokerProtocol      String = "sasl.mechanism.inter.broker.protocol"
	SASLMechanismControllerProtocol       String = "sasl.mechanism.controller.protocol"

	Users              String = "minnow.users"
	UsersFile          String = "minnow.users.file"
	JAASFile           String = "minnow.jaas.file"
	HandshakeTimeoutMs Int32  = "minnow.handshake.timeout.ms"
)

// The callback handler classes of Kafka that Minnow has built in.
const (
	oauthPackage          = "org.apache.kafka.common.security.oauthbearer."
	SignedTokenHandler    = oauthPackage + "OAuthBearerValidatorCallbackHandler"
	oldSignedTokenHandler = oauthPackage + "secured.OAuthBearerValidatorCallbackHandler"
	UnsignedTokenHandler  = oauthPackage + "internals.unsecured.OAuthBearerUnsecuredValidatorCallbackHandler"
	plainHandler          = "org.apache.kafka.common.security.plain.internals.PlainServerCallbackHandler"
)

// authenticationKeys cannot be changed while the broker runs, even where Kafka makes them
// dynamic. The files that they name can change, and are reloaded.
func authenticationKeys() []*key {
	return append(tlsKeys(), saslKeys()...)
}

func tlsKeys() []*key {
	const storeType = "JKS, PKCS12 or PEM. Minnow goes by the file's content."
	return []*key{
		stringKey(SSLKeystoreLocation, null).perBroker().
			honoured("The file with the broker's key and certificate chain. It is read again when it changes."),
		passwordKey(string(SSLKeystorePassword)).perBroker().
			honoured("The password of a JKS or PKCS12 key store."),
		stringKey(SSLKeystoreType, "JKS").oneOfAnyCase("JKS", "PKCS12", "PEM").perBroker().honoured(storeType),
		passwordKey(string(SSLKeystoreKey)).perBroker().
			honoured("The broker's key as PEM text, in place of a key store."),
		passwordKey(string(SSLKeystoreCertificateChain)).perBroker().
			honoured("The certificate chain of ssl.keystore.key, as PEM text."),
		passwordKey(string(SSLKeyPassword)).perBroker().
			honoured("The password of the key in a JKS store, or of an encrypted PEM key."),
		stringKey(SSLTruststoreLocation, null).perBroker().
			honoured("The file with the certificates that clients and peers are checked against. It is read again when it changes."),
		passwordKey(string(SSLTruststorePassword)).perBroker().
			honoured("The password of a JKS or PKCS12 trust store."),
		stringKey(SSLTruststoreType, "JKS").oneOfAnyCase("JKS", "PKCS12", "PEM").perBroker().honoured(storeType),
		passwordKey(string(SSLTruststoreCertificates)).perBroker().
			honoured("Trusted certificates as PEM text, in place of a trust store."),
		stringKey(SSLClientAuth, "none").oneOf("required", "requested", "none").perBroker().
			honoured("Whether clients show a certificate. A SASL_SSL listener takes it only with its own listener.name prefix."),
		listKey(SSLEnabledProtocols, "TLSv1.2,TLSv1.3").oneOf("TLSv1.2", "TLSv1.3").perBroker().
			honoured("The versions of TLS to accept."),
		stringKey(SSLProtocol, "TLSv1.3").oneOf("TLS", "TLSv1.2", "TLSv1.3").perBroker().
			honoured("The newest version of TLS to offer to other nodes."),
		listKey(SSLCipherSuites, "").perBroker().
			honoured("The cipher suites to accept, by their IANA names. By default, all that Go holds to be secure."),
		stringKey(SSLEndpointIdentificationAlgorithm, "https").oneOfAnyCase("https", "").perBroker().
			honoured("Empty to take another node's certificate without matching it to the host name."),
		stringKey(SSLPrincipalMappingRules, "DEFAULT").
			honoured("How a certificate's subject becomes a user name, as RULE:PATTERN/REPLACEMENT/[LU] or DEFAULT."),
	}
}

func saslKeys() []*key {
	return []*key{
		listKey(SASLEnabledMechanisms, "GSSAPI").oneOf(mechanisms()...).perBroker().
			honoured("The mechanisms that SASL listeners offer. With minnow.users, the default is both of SCRAM, and PLAIN too with TLS or on loopback."),
		passwordKey(string(SASLJAASConfig)).perBroker().
			honoured("A mechanism's login module and its options. It needs the prefix listener.name.LISTENER.MECHANISM."),
		classKey(string(SASLServerCallbackHandlerClass), null).oneOf(SignedTokenHandler, oldSignedTokenHandler, UnsignedTokenHandler, plainHandler).
			honoured("One of Kafka's own handlers, to say whether OAUTHBEARER tokens are signed."),
		intKey(SASLServerMaxReceiveSize, "524288").atLeast(1).
			honoured("The largest frame from a client that has not yet authenticated."),
		listKey(SASLKerberosPrincipalToLocalRules, "DEFAULT").perBroker().
			honoured("How a Kerberos principal becomes a user name, in the form of Kerberos's auth_to_local."),
		stringKey(SASLKerberosServiceName, null).perBroker().
			honoured("If set, Kerberos tickets must be for this service."),
		stringKey(OAuthJWKSEndpointURL, null).
			honoured("The https, http or file URL of the keys that sign OAUTHBEARER tokens."),
		longKey(OAuthJWKSEndpointRefreshMs, "3600000").
			honoured("How long the signing keys are used before they are read again."),
		longKey(OAuthJWKSEndpointRetryBackoffMaxMs, "10000").
			honoured("The least time between two readings of the signing keys, which an unknown key also causes."),
		listKey(OAuthExpectedAudience, "").
			honoured("A signed token must be for one of these audiences."),
		stringKey(OAuthExpectedIssuer, null).
			honoured("A signed token must come from this issuer."),
		boolKey(OAuthAllowUnverifiedAudience, "false").
			honoured("Whether signed tokens may be accepted with no expected audience."),
		boolKey(OAuthAllowUnverifiedIssuer, "false").
			honoured("Whether signed tokens may be accepted with no expected issuer."),
		intKey(OAuthClockSkewSeconds, "30").
			honoured("How far the clock of a signed token's issuer may differ from the broker's."),
		stringKey(OAuthSubClaimName, "sub").
			honoured("The claim of a signed token that names the user."),
		longKey(ConnectionsMaxReauthMs, "0").
			honoured("If above 0, how long a SASL session lasts, at most until its token expires. The client must then authenticate again."),
		intKey(ConnectionFailedAuthenticationDelayMs, "100").atLeast(0).
			honoured("How long a failed login waits for its answer."),
		stringKey(SecurityInterBrokerProtocol, "PLAINTEXT").oneOf(protocols()...).
			honoured("The name of the inter-broker listener, if inter.broker.listener.name is not set."),
		stringKey(SASLMechanismInterBrokerProtocol, "GSSAPI").perBroker().
			honoured("The mechanism with which this broker logs in to others: PLAIN or SCRAM. If not set, the first of those that is enabled."),
		stringKey(SASLMechanismControllerProtocol, "GSSAPI").
			honoured("As sasl.mechanism.inter.broker.protocol, for the controller listener."),

		passwordKey(string(Users)).notEmpty().
			honoured("Users for PLAIN and SCRAM, one NAME:PASSWORD a line. Unless listener.security.protocol.map is set, they add SASL to each listener that does not require a certificate."),
		stringKey(UsersFile, null).must(nonEmptyPath).
			honoured("A file of further users, in the form of minnow.users."),
		stringKey(JAASFile, null).must(nonEmptyPath).
			honoured("A JAAS file, whose LISTENER.KafkaServer or KafkaServer section stands in for a missing sasl.jaas.config."),
		intKey(HandshakeTimeoutMs, "10000").atLeast(1).
			honoured("How long a new connection may take over TLS and SASL."),
	}
}

// Kafka's keys for ACLs.
const (
	AuthorizerClassName       String = "authorizer.class.name"
	SuperUsers                String = "super.users"
	AllowEveryoneIfNoACLFound Bool   = "allow.everyone.if.no.acl.found"
)

// accessKeys are the keys for ACLs. Kafka's broker does not list the last two in
// DescribeConfigs, because only its authorizer reads them.
func accessKeys() []*key {
	return []*key{
		stringKey(AuthorizerClassName, "").must(kafkasAuthorizer).
			honoured("Turns ACLs on."),
		stringKey(SuperUsers, null).must(principals).internal().
			honoured("The principals that may download a backup and, with ACLs on, do everything."),
		boolKey(AllowEveryoneIfNoACLFound, "false").internal().
			honoured("With ACLs on, whether a resource that no ACL covers is open to all."),
	}
}
