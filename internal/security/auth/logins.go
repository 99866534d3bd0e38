package auth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/textfile"
	"github.com/minnow/minnow/internal/security/jaas"
	"github.com/minnow/minnow/internal/security/sasl"
)

// newLogins returns a listener's enabled mechanisms.
func newLogins(
	ctx context.Context, settings *config.Settings, listener config.Listener, directory Directory, logger *slog.Logger,
) (map[string]login, error) {
	names := config.SASLEnabledMechanisms.Get(settings.Scoped(listener, ""))
	if len(names) == 0 {
		return nil, fmt.Errorf("%s is empty", config.SASLEnabledMechanisms)
	}
	logins := make(map[string]login)
	for _, name := range names {
		m, err := readMechanism(settings, listener, name)
		if err != nil {
			return nil, err
		}
		chosen := login{lifetime: config.ConnectionsMaxReauthMs.Duration(m.settings)}
		switch name {
		case sasl.OAuthBearer:
			chosen.start, err = m.oauthBearer(ctx, logger)
		case sasl.GSSAPI:
			chosen.start, err = m.gssapi()
		default:
			err = m.withPasswords(&chosen, directory)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		logins[name] = chosen
	}
	if nodeLogin, ok := plainForNodes(settings, listener); ok {
		logins[sasl.Plain] = nodeLogin
	}
	return logins, nil
}

// mechanism is the configuration of one mechanism on one listener.
type mechanism struct {
	name     string
	listener config.Listener
	settings *config.Settings
	// options are those of its login module, or nil if it has none.
	options map[string]string
	users   []user
}

func readMechanism(settings *config.Settings, listener config.Listener, name string) (m *mechanism, err error) {
	m = &mechanism{name: name, listener: listener, settings: settings.Scoped(listener, name)}
	if m.users, err = readUsers(settings); err != nil {
		return nil, err
	}
	if listener.Controller && len(m.users) > 0 {
		m.users = m.users[:1] // The other users are clients, and must not log in as nodes.
	}
	source, modules, err := m.readModules()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", source, err)
	}
	classes := map[string]string{
		sasl.Plain: "PlainLoginModule", sasl.ScramSHA256: "ScramLoginModule", sasl.ScramSHA512: "ScramLoginModule",
		sasl.OAuthBearer: "OAuthBearerLoginModule", sasl.GSSAPI: "Krb5LoginModule",
	}
	for _, module := range modules {
		if module.Class == classes[name] {
			m.options = module.Options
		} else if config.SASLJAASConfig.Get(m.settings) != "" || !slices.Contains(slices.Collect(maps.Values(classes)), module.Class) {
			return nil, fmt.Errorf("%s has a login module other than %s, and Minnow runs no Java", source, classes[name])
		}
	}
	return m, nil
}

func (m *mechanism) jaasKey() string {
	return strings.ToLower("listener.name."+m.listener.Name+"."+m.name+".") + string(config.SASLJAASConfig)
}

func (m *mechanism) readModules() (source string, modules []jaas.Module, err error) {
	text, path := config.SASLJAASConfig.Get(m.settings), config.JAASFile.Get(m.settings)
	if text != "" || path == "" {
		modules, err = jaas.ParseModules(text)
		return m.jaasKey(), modules, err
	}
	source = fmt.Sprintf("%s %q", config.JAASFile, path)
	file, err := textfile.Read(path, maxFileBytes)
	if err != nil {
		return source, nil, err
	}
	sections, err := jaas.ParseFile(string(file))
	if own, ok := sections[strings.ToLower(m.listener.Name)+".KafkaServer"]; ok {
		return source, own, err
	}
	return source, sections["KafkaServer"], err
}

// moduleUser returns the username and password of the login module, if it has them.
func (m *mechanism) moduleUser() (user, bool) {
	own := user{m.options["username"], m.options["password"]}
	return own, own.name != "" && own.password != ""
}

// nodeUser returns the user as which this node logs in to other nodes, if it has one.
func (m *mechanism) nodeUser() (user, bool) {
	if own, ok := m.moduleUser(); ok {
		return own, true
	}
	if len(m.users) > 0 {
		return m.users[0], true
	}
	return user{}, false
}

func (m *mechanism) oauthBearer(ctx context.Context, logger *slog.Logger) (sasl.Mechanism, error) {
	settings := m.settings
	location, handler := config.OAuthJWKSEndpointURL.Get(settings), config.SASLServerCallbackHandlerClass.Get(settings)
	if location == "" {
		return m.unsignedBearer(handler, logger)
	}
	rules := sasl.TokenRules{
		Issuer: config.OAuthExpectedIssuer.Get(settings), Audiences: config.OAuthExpectedAudience.Get(settings),
		UserClaim: config.OAuthSubClaimName.Get(settings), ClockSkew: time.Duration(config.OAuthClockSkewSeconds.Get(settings)) * time.Second,
	}
	switch {
	case handler == config.UnsignedTokenHandler:
		return nil, fmt.Errorf("%s asks for unsigned tokens and %s for signed ones: remove one", config.SASLServerCallbackHandlerClass, config.OAuthJWKSEndpointURL)
	case rules.Issuer == "" && !config.OAuthAllowUnverifiedIssuer.Get(settings):
		return nil, fmt.Errorf("set %s, or %s to take tokens from any issuer", config.OAuthExpectedIssuer, config.OAuthAllowUnverifiedIssuer)
	case len(rules.Audiences) == 0 && !config.OAuthAllowUnverifiedAudience.Get(settings):
		return nil, fmt.Errorf("set %s, or %s to take tokens meant for anybody", config.OAuthExpectedAudience, config.OAuthAllowUnverifiedAudience)
	}
	var err error
	rules.Keys, err = sasl.NewKeySet(ctx, location,
		config.OAuthJWKSEndpointRefreshMs.Duration(settings), config.OAuthJWKSEndpointRetryBackoffMaxMs.Duration(settings), logger)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", config.OAuthJWKSEndpointURL, err)
	}
	return sasl.NewOAuthBearer(rules), nil
}

// unsignedBearer accepts unsigned tokens, so anyone can claim any name. The user must
// therefore opt in, by naming Kafka's handler for unsigned tokens or by setting one of that
// handler's options.
func (m *mechanism) unsignedBearer(handler string, logger *slog.Logger) (sasl.Mechanism, error) {
	hasOption := slices.ContainsFunc(slices.Collect(maps.Keys(m.options)), func(option string) bool { return strings.HasPrefix(option, "unsecured") })
	if handler != config.UnsignedTokenHandler && (handler != "" || !hasOption) {
		return nil, fmt.Errorf("set %s, or for unsigned tokens give %s the option unsecuredLoginStringClaim_sub", config.OAuthJWKSEndpointURL, m.jaasKey())
	}
	skewMillis, err := strconv.ParseUint(cmp.Or(m.options["unsecuredValidatorAllowableClockSkewMs"], "0"), 10, 32)
	if err != nil {
		return nil, errors.New("unsecuredValidatorAllowableClockSkewMs is not a number of milliseconds")
	}
	logger.Warn("OAUTHBEARER takes unsigned tokens, so anybody can log in as anybody")
	return sasl.NewOAuthBearer(sasl.TokenRules{
		Issuer: config.OAuthExpectedIssuer.Get(m.settings), Audiences: config.OAuthExpectedAudience.Get(m.settings),
		UserClaim:  cmp.Or(m.options["unsecuredValidatorPrincipalClaimName"], "sub"),
		ScopeClaim: cmp.Or(m.options["unsecuredValidatorScopeClaimName"], "scope"),
		Scopes:     strings.Fields(m.options["unsecuredValidatorRequiredScope"]),
		ClockSkew:  time.Duration(skewMillis) * time.Millisecond,
	}), nil
}

func (m *mechanism) gssapi() (sasl.Mechanism, error) {
	if m.options["keyTab"] == "" || m.options["principal"] == "" {
		return nil, fmt.Errorf("set %s with the options keyTab and principal, or choose other %s", m.jaasKey(), config.SASLEnabledMechanisms)
	}
	return sasl.NewGSSAPI(sasl.Kerberos{
		KeytabPath: m.options["keyTab"], Principal: m.options["principal"],
		Service: cmp.Or(config.SASLKerberosServiceName.Get(m.settings), m.options["serviceName"]),
		Rules:   config.SASLKerberosPrincipalToLocalRules.Get(m.settings),
	})
}
