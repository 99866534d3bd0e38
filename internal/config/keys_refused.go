package config

// refusedKeys ask for what Minnow cannot do, and where carrying on without it
// would do harm. They are accepted only when empty or at their default.
func refusedKeys() []key {
	keys := []key{
		listKey("config.providers", "").dynamic().needs("config providers"),
		boolKey("remote.log.storage.system.enable", "false").needs("tiered storage"),
		classKey("create.topic.policy.class.name", null).needs("Java plug-ins"),
		classKey("alter.config.policy.class.name", null).needs("Java plug-ins"),
		classKey("client.quota.callback.class", null).needs("Java plug-ins"),
	}
	for _, k := range securityKeys() {
		keys = append(keys, k.needs("a security feature"))
	}
	return keys
}

func securityKeys() []key {
	return []key{
		longKey("delegation.token.expiry.check.interval.ms", "3600000").atLeast(1),
		longKey("delegation.token.expiry.time.ms", "86400000").atLeast(1),
		longKey("delegation.token.max.lifetime.ms", "604800000").atLeast(1),
		passwordKey("delegation.token.secret.key"),
		classKey("principal.builder.class", "org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder").perBroker(),
		classKey("sasl.client.callback.handler.class", null),
		stringKey("sasl.kerberos.kinit.cmd", "/usr/bin/kinit").perBroker(),
		longKey("sasl.kerberos.min.time.before.relogin", "60000").perBroker(),
		doubleKey("sasl.kerberos.ticket.renew.jitter", "0.05").perBroker(),
		doubleKey("sasl.kerberos.ticket.renew.window.factor", "0.8").perBroker(),
		classKey("sasl.login.callback.handler.class", null),
		classKey("sasl.login.class", null),
		intKey("sasl.login.connect.timeout.ms", null),
		intKey("sasl.login.read.timeout.ms", null),
		shortKey("sasl.login.refresh.buffer.seconds", "300").perBroker(),
		shortKey("sasl.login.refresh.min.period.seconds", "60").perBroker(),
		doubleKey("sasl.login.refresh.window.factor", "0.8").perBroker(),
		doubleKey("sasl.login.refresh.window.jitter", "0.05").perBroker(),
		longKey("sasl.login.retry.backoff.max.ms", "10000"),
		longKey("sasl.login.retry.backoff.ms", "100"),
		stringKey("sasl.oauthbearer.assertion.algorithm", "RS256").oneOfAnyCase("ES256", "RS256"),
		stringKey("sasl.oauthbearer.assertion.claim.aud", null),
		intKey("sasl.oauthbearer.assertion.claim.exp.seconds", "300").between(0, 86400),
		stringKey("sasl.oauthbearer.assertion.claim.iss", null),
		boolKey("sasl.oauthbearer.assertion.claim.jti.include", "false"),
		intKey("sasl.oauthbearer.assertion.claim.nbf.seconds", "60").between(0, 3600),
		stringKey("sasl.oauthbearer.assertion.claim.sub", null),
		stringKey("sasl.oauthbearer.assertion.file", null),
		stringKey("sasl.oauthbearer.assertion.private.key.file", null),
		passwordKey("sasl.oauthbearer.assertion.private.key.passphrase"),
		stringKey("sasl.oauthbearer.assertion.template.file", null),
		stringKey("sasl.oauthbearer.client.credentials.client.id", null),
		passwordKey("sasl.oauthbearer.client.credentials.client.secret"),
		longKey("sasl.oauthbearer.jwks.endpoint.retry.backoff.ms", "100"),
		classKey("sasl.oauthbearer.jwt.retriever.class", "org.apache.kafka.common.security.oauthbearer.DefaultJwtRetriever"),
		classKey("sasl.oauthbearer.jwt.validator.class", "org.apache.kafka.common.security.oauthbearer.DefaultJwtValidator"),
		stringKey("sasl.oauthbearer.scope", null),
		stringKey("sasl.oauthbearer.scope.claim.name", "scope"),
		stringKey("sasl.oauthbearer.token.endpoint.url", null),
		stringKey("security.providers", null),
		boolKey("ssl.allow.dn.changes", "false"),
		boolKey("ssl.allow.san.changes", "false"),
		classKey("ssl.engine.factory.class", null).perBroker(),
		stringKey("ssl.keymanager.algorithm", "SunX509").perBroker(),
		stringKey("ssl.provider", null).perBroker(),
		stringKey("ssl.secure.random.implementation", null).perBroker(),
		stringKey("ssl.trustmanager.algorithm", "PKIX").perBroker(),
	}
}
