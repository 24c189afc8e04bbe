package chaos

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"
)

// part is something that only one fault at a time may break.
type part int

const (
	watchers part = iota
	classifiers
	emitters
	apis
	kubeAPI
	natsServers
	redisServer
	webhook
	parts
)

// fault breaks something, makes sure that it bit, and mends it.
type fault struct {
	name string
	// breaks is in ascending order.
	breaks []part
	// blinds is true if the fault can destroy observations, so that an end which is overwritten meanwhile is never seen.
	blinds bool
	// erases is true if the fault destroys Redis's memory or the snapshots. Each can be rebuilt with the other, but with
	// both gone nothing says which restarts predate the install. So these faults wait for each other's recovery.
	erases bool
	// stopsNATS is true if no send can be recorded while the fault lasts.
	stopsNATS bool
	inject    func(*rig, *rand.Rand)
}

// selectFaults reads a list of names with commas between, or "all".
func selectFaults(names string) ([]fault, error) {
	if names == "all" {
		return allFaults, nil
	}
	var faults []fault
	for name := range strings.SplitSeq(names, ",") {
		i := slices.IndexFunc(allFaults, func(f fault) bool { return f.name == name })
		if i < 0 {
			return nil, fmt.Errorf("no fault is named %q", name)
		}
		faults = append(faults, allFaults[i])
	}
	return faults, nil
}

// injectAll starts each fault at a time drawn from the seed, or as soon after as its parts are free.
// Those that blind keep out of the first third, where therefore every single end must be reported.
func (r *rig) injectAll(faults []fault, length time.Duration, seed uint64) []injected {
	var busy [parts]sync.Mutex
	var erasing sync.Mutex
	began := time.Now()
	inject := func(f fault, random *rand.Rand) injected {
		for _, p := range f.breaks {
			busy[p].Lock()
			defer busy[p].Unlock()
		}
		r.t.sleep(0)
		from := time.Now()
		r.t.Logf("%s %5.1fs %s", from.Format(clock), from.Sub(began).Seconds(), f.name)
		f.inject(r, random)
		return injected{f, span{from, time.Now()}}
	}
	done := make([]injected, len(faults))
	jobs := make([]func(), len(faults))
	for i, f := range faults {
		random := rand.New(rand.NewPCG(seed, math.MaxUint32+uint64(i)))
		start := between(random, 0, length*2/3)
		if f.blinds {
			start = between(random, length/3, length*2/3)
		}
		jobs[i] = func() {
			r.t.sleep(start)
			if f.erases {
				erasing.Lock()
				defer erasing.Unlock()
			}
			done[i] = inject(f, random)
			if f.erases {
				r.awaitRecovery()
			}
		}
	}
	r.t.together(jobs...)
	slices.SortFunc(done, func(a, b injected) int { return a.from.Compare(b.from) })
	return done
}

// clock formats a time for finding it in the logs.
const clock = "15:04:05.000"
