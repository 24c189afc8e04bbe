package bus

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/dustin/go-humanize"
)

// DefaultPartitions is the partition count of a Config that names none.
const DefaultPartitions = 16

const (
	maxPartitions = 1024
	maxReplicas   = 5
)

// Config says how to reach NATS and what to keep there. The zero value is a local server without credentials.
//
// A limit left at zero takes its default when the stream is created and is left alone afterwards, so a
// program that was not told the limits never shrinks a stream.
type Config struct {
	URL          string `envconfig:"NATS_URL" desc:"NATS servers, comma-separated (nats://127.0.0.1:4222 if unset)"`
	Credentials  string `envconfig:"NATS_CREDENTIALS_FILE" desc:"NATS credentials file, with a user JWT and its seed"`
	User         string `envconfig:"NATS_USER" desc:"NATS user"`
	Password     string `envconfig:"NATS_PASSWORD" desc:"that user's password"`
	PasswordFile string `envconfig:"NATS_PASSWORD_FILE" desc:"file that holds that password"`
	Token        string `envconfig:"NATS_TOKEN" desc:"NATS token"`
	CAFile       string `envconfig:"NATS_CA_FILE" desc:"PEM file of the authorities that sign NATS's certificate"`
	CertFile     string `envconfig:"NATS_CERT_FILE" desc:"PEM client certificate for NATS"`
	KeyFile      string `envconfig:"NATS_KEY_FILE" desc:"that certificate's key"`

	Partitions int  `envconfig:"PARTITIONS" default:"16" desc:"number of partitions, fixed once the streams exist"`
	Replicas   int  `envconfig:"NATS_REPLICAS" desc:"copies of each stream and bucket (1 at creation if unset)"`
	Precreated bool `envconfig:"NATS_PRECREATED" desc:"check the streams and buckets, but never create or change them"`

	SnapshotsMaxAge   time.Duration `envconfig:"NATS_SNAPSHOTS_MAX_AGE" desc:"how long snapshots are kept (1h at creation if unset)"`
	SnapshotsMaxBytes Size          `envconfig:"NATS_SNAPSHOTS_MAX_BYTES" desc:"room for snapshots (512MiB at creation if unset)"`
	EventsMaxAge      time.Duration `envconfig:"NATS_EVENTS_MAX_AGE" desc:"how long events are kept (168h at creation if unset)"`
	EventsMaxBytes    Size          `envconfig:"NATS_EVENTS_MAX_BYTES" desc:"room for events (512MiB at creation if unset)"`
	IncidentsMaxBytes Size          `envconfig:"NATS_INCIDENTS_MAX_BYTES" desc:"room for open incidents (128MiB at creation if unset)"`
	HistoryMaxBytes   Size          `envconfig:"NATS_HISTORY_MAX_BYTES" desc:"room for the summaries behind reports (64MiB at creation if unset)"`
}

// Validate names the first variable that cannot be right.
func (c *Config) Validate() error {
	switch {
	case c.Partitions < 1 || c.Partitions > maxPartitions:
		return fmt.Errorf("CRASHFEED_PARTITIONS: want 1 to %d, got %d", maxPartitions, c.Partitions)
	case c.Replicas < 0 || c.Replicas > maxReplicas:
		return fmt.Errorf("CRASHFEED_NATS_REPLICAS: want 1 to %d, got %d", maxReplicas, c.Replicas)
	case (c.CertFile == "") != (c.KeyFile == ""):
		return errors.New("CRASHFEED_NATS_CERT_FILE and CRASHFEED_NATS_KEY_FILE: set both or neither")
	case c.Password != "" && c.User == "":
		return errors.New("CRASHFEED_NATS_PASSWORD: needs CRASHFEED_NATS_USER")
	case c.PasswordFile != "" && c.User == "":
		return errors.New("CRASHFEED_NATS_PASSWORD_FILE: needs CRASHFEED_NATS_USER")
	case c.SnapshotsMaxAge != 0 && c.SnapshotsMaxAge < time.Second:
		return errors.New("CRASHFEED_NATS_SNAPSHOTS_MAX_AGE: want 1s or more")
	case c.EventsMaxAge != 0 && c.EventsMaxAge < DedupWindow:
		return errors.New("CRASHFEED_NATS_EVENTS_MAX_AGE: want 1h or more, the time within which a repeated event is dropped")
	}
	return nil
}

// Size is a number of bytes, written like 512MiB, 2Gi or 1GB.
type Size int64

// Decode implements envconfig.Decoder.
func (s *Size) Decode(text string) error {
	bytes, err := humanize.ParseBytes(text)
	if err != nil || bytes > math.MaxInt64 {
		return errors.New("want a size such as 512MiB")
	}
	*s = Size(bytes)
	return nil
}
