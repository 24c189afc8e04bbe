package store

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/crashfeed/crashfeed/services/internal/secretfile"
)

// RedisConfig says how to reach Redis. The zero value is a local server without credentials.
type RedisConfig struct {
	URL          string `envconfig:"REDIS_URL" desc:"redis:// or rediss:// URL; several, comma-separated, for Sentinel or Cluster (redis://127.0.0.1:6379 if unset)"`
	User         string `envconfig:"REDIS_USER" desc:"Redis ACL user, in place of the URL's"`
	Password     string `envconfig:"REDIS_PASSWORD" desc:"Redis password, in place of the URL's"`
	PasswordFile string `envconfig:"REDIS_PASSWORD_FILE" desc:"file that holds that password"`

	CAFile     string `envconfig:"REDIS_CA_FILE" desc:"PEM file of the authorities that sign Redis's certificate"`
	CertFile   string `envconfig:"REDIS_CERT_FILE" desc:"PEM client certificate for Redis"`
	KeyFile    string `envconfig:"REDIS_KEY_FILE" desc:"that certificate's key"`
	ServerName string `envconfig:"REDIS_SERVER_NAME" desc:"name to expect in Redis's certificate, if not the host dialled"`

	Cluster          bool   `envconfig:"REDIS_CLUSTER" desc:"the URLs name nodes of a Redis Cluster"`
	SentinelMaster   string `envconfig:"REDIS_SENTINEL_MASTER" desc:"the URLs name Sentinels, which know the master by this name"`
	SentinelUser     string `envconfig:"REDIS_SENTINEL_USER" desc:"ACL user for the Sentinels themselves"`
	SentinelPassword string `envconfig:"REDIS_SENTINEL_PASSWORD" desc:"password for the Sentinels themselves"`
}

const (
	redisDialTimeout = 3 * time.Second
	// A server that goes silent must not hold a partition for long, but a batch of a whole resync takes a while.
	redisTimeout  = 10 * time.Second
	redisPoolSize = 32
)

// Validate names the first variable that cannot be right.
func (c *RedisConfig) Validate() error {
	_, err := c.options()
	return err
}

// client does not retry: a command whose reply was lost may have run, and the caller must find out.
// A Cluster client cannot follow a moved slot without also retrying, which is why a commit is safe to repeat.
func (c *RedisConfig) client() (client redis.UniversalClient, addresses string, err error) {
	o, err := c.options()
	if err != nil {
		return nil, "", err
	}
	addresses = strings.Join(o.Addrs, ",")
	if strings.HasPrefix(addresses, "/") {
		simple := o.Simple()
		simple.Network = "unix"
		return redis.NewClient(simple), addresses, nil
	}
	return redis.NewUniversalClient(o), addresses, nil
}

func (c *RedisConfig) options() (*redis.UniversalOptions, error) {
	var servers []*redis.Options
	o := &redis.UniversalOptions{
		IsClusterMode: c.Cluster, MasterName: c.SentinelMaster, SentinelUsername: c.SentinelUser, SentinelPassword: c.SentinelPassword,
		Protocol: 2, MaxRetries: -1, DialerRetries: 1, ContextTimeoutEnabled: true, DisableIdentity: true,
		DialTimeout: redisDialTimeout, PoolSize: redisPoolSize,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	}
	for url := range strings.SplitSeq(cmp.Or(c.URL, "redis://127.0.0.1:6379"), ",") {
		server, err := redis.ParseURL(strings.TrimSpace(url))
		// The parser's error may quote the password, and so may an address that an unescaped one cut short.
		if err != nil || strings.ContainsRune(url, '#') {
			return nil, errors.New("CRASHFEED_REDIS_URL: want redis://host:port/db or rediss://host:port/db, with special characters in a password percent-encoded")
		}
		servers, o.Addrs = append(servers, server), append(o.Addrs, server.Addr)
	}
	password, err := secretfile.Or("CRASHFEED_REDIS_PASSWORD", c.Password, c.PasswordFile)
	if err != nil {
		return nil, err
	}
	first := servers[0]
	o.DB, o.Username, o.Password = first.DB, cmp.Or(c.User, first.Username), cmp.Or(password, first.Password)
	o.ReadTimeout, o.WriteTimeout = cmp.Or(first.ReadTimeout, redisTimeout), cmp.Or(first.WriteTimeout, redisTimeout)
	switch {
	case c.Cluster && c.SentinelMaster != "":
		return nil, errors.New("CRASHFEED_REDIS_CLUSTER and CRASHFEED_REDIS_SENTINEL_MASTER: set only one")
	case c.Cluster && o.DB != 0:
		return nil, errors.New("CRASHFEED_REDIS_URL: a Redis Cluster has only database 0")
	case len(servers) > 1 && !c.Cluster && c.SentinelMaster == "":
		return nil, errors.New("CRASHFEED_REDIS_URL: several URLs need CRASHFEED_REDIS_CLUSTER or CRASHFEED_REDIS_SENTINEL_MASTER")
	case first.TLSConfig == nil && c.CAFile+c.CertFile+c.KeyFile+c.ServerName != "":
		return nil, errors.New("CRASHFEED_REDIS_URL: must start with rediss:// when a certificate or a server name is set")
	case first.TLSConfig == nil:
		return o, nil
	}
	o.TLSConfig = first.TLSConfig
	return o, c.secure(o.TLSConfig)
}

func (c *RedisConfig) secure(config *tls.Config) error {
	// Without a name, each node is checked against the host that was dialled.
	config.ServerName = c.ServerName
	if c.CAFile != "" {
		pem, err := os.ReadFile(c.CAFile)
		if err != nil {
			return fmt.Errorf("CRASHFEED_REDIS_CA_FILE: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return fmt.Errorf("CRASHFEED_REDIS_CA_FILE: %s holds no PEM certificate", c.CAFile)
		}
	}
	if c.CertFile == "" && c.KeyFile == "" {
		return nil
	}
	// Each connection reads the files again, so they can be rotated.
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		certificate, err := tls.LoadX509KeyPair(c.CertFile, c.KeyFile)
		return &certificate, err
	}
	if _, err := config.GetClientCertificate(nil); err != nil {
		return fmt.Errorf("CRASHFEED_REDIS_CERT_FILE and CRASHFEED_REDIS_KEY_FILE: %w", err)
	}
	return nil
}
