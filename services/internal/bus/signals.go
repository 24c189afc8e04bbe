package bus

import (
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go"
)

// Resync asks a source for a full list of one partition. It may be lost, so the classifier repeats it.
type Resync struct {
	Source    string `json:"source"`
	Partition int    `json:"partition"`
}

// Pulse says that a recent tick of a live source has been committed.
type Pulse struct {
	Cluster   string `json:"cluster"`
	Source    string `json:"source"`
	Partition int    `json:"partition"`
}

// PublishResync sends a request to the cluster's watchers.
func (b *Bus) PublishResync(cluster string, request Resync) error {
	return publish(b, resyncPrefix+token(cluster), request)
}

// SubscribeResync calls handle with the cluster's requests, one at a time, until stop is called.
func (b *Bus) SubscribeResync(cluster string, handle func(Resync)) (stop func(), err error) {
	return subscribe(b, resyncPrefix+token(cluster), handle)
}

// PublishPulse sends a pulse to whoever listens now.
func (b *Bus) PublishPulse(pulse Pulse) error {
	return publish(b, pulsePrefix+strconv.Itoa(pulse.Partition), pulse)
}

// SubscribePulses calls handle with every partition's pulses, one at a time, until stop is called.
func (b *Bus) SubscribePulses(handle func(Pulse)) (stop func(), err error) {
	return subscribe(b, pulsePrefix+"*", handle)
}

type signal interface {
	Resync | Pulse | Stall
	partition() int
}

func (r Resync) partition() int { return r.Partition }
func (p Pulse) partition() int  { return p.Partition }

func publish[S signal](b *Bus, subject string, s S) error {
	data, err := json.Marshal(s)
	if err != nil {
		return err
	}
	return b.Conn.Publish(subject, data)
}

func subscribe[S signal](b *Bus, subject string, handle func(S)) (func(), error) {
	subscription, err := b.Conn.Subscribe(subject, func(msg *nats.Msg) {
		var s S
		if err := json.Unmarshal(msg.Data, &s); err != nil || s.partition() < 0 || s.partition() >= b.Partitions {
			b.log.Debug("dropped a malformed signal", "subject", msg.Subject)
			return
		}
		handle(s)
	})
	if err != nil {
		return nil, fmt.Errorf("subscribe to %s: %w", subject, err)
	}
	// Unsubscribing fails only on a closed connection, which has ended the subscription too.
	return func() { _ = subscription.Unsubscribe() }, nil
}
