package bus

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
)

// SourceName names one source of one cluster.
type SourceName struct {
	Cluster string `json:"cluster"`
	Source  string `json:"source"`
}

func sourcesSubject(partition int) string { return sourcesPrefix + strconv.Itoa(partition) }

// AskSources returns the sources that a partition's worker knows. It waits for an answer until ctx ends.
func (b *Bus) AskSources(ctx context.Context, partition int) (sources []SourceName, err error) {
	// The documented permissions let a classifier publish only under crashfeed.
	answers, err := b.Conn.SubscribeSync(answerPrefix + rand.Text())
	if err != nil {
		return nil, err
	}
	defer func() { _ = answers.Unsubscribe() }() // It fails only on a closed connection.
	if err := b.Conn.PublishRequest(sourcesSubject(partition), answers.Subject, nil); err != nil {
		return nil, err
	}
	answer, err := answers.NextMsgWithContext(ctx)
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(answer.Data, &sources)
	return sources, err
}

// AnswerSources answers AskSources for a partition until stop is called. Known is called from another goroutine.
func (b *Bus) AnswerSources(partition int, known func() []SourceName) (stop func(), err error) {
	subscription, err := b.Conn.Subscribe(sourcesSubject(partition), func(question *nats.Msg) {
		if data, err := json.Marshal(known()); err == nil && strings.HasPrefix(question.Reply, answerPrefix) {
			_ = question.Respond(data) // Whoever asked reports a missing answer.
		}
	})
	if err != nil {
		return nil, fmt.Errorf("subscribe to %s: %w", sourcesSubject(partition), err)
	}
	return func() { _ = subscription.Unsubscribe() }, nil
}
