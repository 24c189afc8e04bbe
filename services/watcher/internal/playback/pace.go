package playback

import "time"

// usualLength is how long a recording takes to play, unless a speed is given.
const usualLength = 30 * time.Second

// leg is a stretch of a recording, and how long it takes to play.
type leg struct{ recorded, played time.Duration }

// pace is the legs of a whole recording, in order. Past its end, time goes at its true speed.
type pace []leg

// demoPace takes 20 seconds. It dwells on the 43 s in which the database is down and the rollout is blamed,
// and hurries through the minutes that incidents wait before they end.
func demoPace(length time.Duration) pace {
	const before, down = 52 * time.Second, 43 * time.Second
	return pace{{before, 3 * time.Second}, {down, 13 * time.Second}, {length - before - down, 4 * time.Second}}
}

// evenPace is never slower than life if no speed is given.
func evenPace(length time.Duration, speed float64) pace {
	if speed == 0 {
		return pace{{length, min(length, usualLength)}}
	}
	return pace{{length, time.Duration(float64(length) / speed)}}
}

// recorded returns how far into the recording it is after playing for so long.
func (p pace) recorded(played time.Duration) (recorded time.Duration) {
	for _, l := range p {
		if played < l.played {
			return recorded + scale(played, l.recorded, l.played)
		}
		played, recorded = played-l.played, recorded+l.recorded
	}
	return recorded + played
}

// played is the inverse of recorded.
func (p pace) played(recorded time.Duration) (played time.Duration) {
	for _, l := range p {
		if recorded < l.recorded {
			return played + scale(recorded, l.played, l.recorded)
		}
		recorded, played = recorded-l.recorded, played+l.played
	}
	return played + recorded
}

// scale leaves alone a time before the start, which a clock that was set back can give.
func scale(d, to, from time.Duration) time.Duration {
	if d <= 0 {
		return d
	}
	return time.Duration(float64(d) * float64(to) / float64(from))
}
