package bus

import (
	"fmt"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
)

// StallEvery is how often a Stall is repeated for as long as it lasts.
const StallEvery = 5 * time.Second

// Stall says that one task of a stage has work and makes no progress.
type Stall struct {
	Stage  client.Stage  `json:"stage"`
	Task   string        `json:"task"`
	Reason client.Reason `json:"reason"`
	// Error is the last one that the task met. It is empty if the task just hangs.
	Error string        `json:"error,omitempty"`
	For   time.Duration `json:"for"`
}

func (s Stall) String() string {
	text := fmt.Sprintf("the %s (%s) has made no progress for %s", s.Stage, s.Task, s.For.Round(time.Second))
	if s.Error != "" {
		text += ": " + s.Error
	}
	return text
}

func (Stall) partition() int { return 0 }

// PublishStall sends a stall to whoever listens now.
func (b *Bus) PublishStall(stall Stall) error { return publish(b, stallSubject, stall) }

// SubscribeStalls calls handle with every stage's stalls, one at a time, until stop is called.
func (b *Bus) SubscribeStalls(handle func(Stall)) (stop func(), err error) {
	return subscribe(b, stallSubject, handle)
}
