package sink

import (
	"crypto/pbkdf2"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/crashfeed/crashfeed/services/internal/policy"
)

const (
	// A fingerprint is stored, and may cover a password that a person chose. It is slow to guess at, and so short that
	// a large search finds many passwords that fit.
	fingerprintRounds = 20_000
	fingerprintBytes  = 4
)

// routingKeys choose what is sent and when. They have no say in whether the service takes it, and nor has
// the policy's externalURL, whose key here is "-".
var routingKeys = []string{"-", "match", "exclude", "events", "for", "remindEvery", "group", "groupWait", "rate"}

// Fingerprint changes when where or how a sink sends does, the values of its secrets and its caFile included.
// It is the same in every process, and shows no secret. It takes a few milliseconds.
func Fingerprint(config policy.Sink) string {
	var settings strings.Builder
	for field, value := range reflect.ValueOf(config).Fields() {
		// Leaving out what is unset keeps a release that adds a key from changing every fingerprint.
		if key := field.Tag.Get("yaml"); !value.IsZero() && !slices.Contains(routingKeys, key) {
			fmt.Fprintf(&settings, "%s=%q\n", key, settingText(value))
		}
	}
	if config.CAFile != "" {
		fmt.Fprintf(&settings, "%x", sumOfFiles([]string{config.CAFile}))
	}
	// It fails only for a length or a salt that is too short, and neither is.
	sum, _ := pbkdf2.Key(sha256.New, settings.String(), []byte("crashfeed sink fingerprint "+config.Name), fingerprintRounds, sha256.Size)
	return hex.EncodeToString(sum[:fingerprintBytes])
}

// settingText spells out a setting. A secret that cannot be read counts as empty.
func settingText(value reflect.Value) (parts []string) {
	resolve := func(secret policy.Secret) string {
		text, _ := secret.Resolve()
		return text
	}
	switch setting := reflect.Indirect(value).Interface().(type) {
	case policy.Secret:
		parts = append(parts, resolve(setting))
	case []policy.Secret:
		for _, secret := range setting {
			parts = append(parts, resolve(secret))
		}
	case map[string]policy.Secret:
		for _, name := range slices.Sorted(maps.Keys(setting)) {
			parts = append(parts, name, resolve(setting[name]))
		}
	default:
		parts = append(parts, fmt.Sprintf("%+v", setting))
	}
	return parts
}
