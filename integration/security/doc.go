// Package security tests TLS, each SASL mechanism, ACLs and quotas with real clients, Kafka's tools and an MIT KDC.
package security
