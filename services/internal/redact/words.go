package redact

import (
	"iter"
	"strings"
)

// wordFinder looks for many words in one pass over a text. A search for each in turn took most of the time spent on a clean log.
type wordFinder struct {
	words []string
	// starts leads from a hash of two bytes to the bucket with the indexes of the words that may start so. Bucket 0 is empty.
	starts  [1 << 12]uint16
	buckets [][]int
}

func startOf(first, second byte) uint16 { return (uint16(first)<<5 ^ uint16(second)) & (1<<12 - 1) }

func newWordFinder(words []string) *wordFinder {
	f := &wordFinder{words: words, buckets: [][]int{nil}}
	for i, word := range words {
		for second := range 256 {
			if len(word) > 1 && word[1] != byte(second) {
				continue
			}
			bucket := &f.starts[startOf(word[0], byte(second))]
			if *bucket == 0 {
				*bucket, f.buckets = uint16(len(f.buckets)), append(f.buckets, nil)
			}
			f.buckets[*bucket] = append(f.buckets[*bucket], i)
		}
	}
	return f
}

// in visits the place of each occurrence, in order, with the word's index.
func (f *wordFinder) in(s string) iter.Seq2[int, int] {
	return func(yield func(at, word int) bool) {
		for at := range len(s) {
			bucket := f.starts[startOf(s[at], s[min(at+1, len(s)-1)])]
			if bucket == 0 {
				continue
			}
			for _, word := range f.buckets[bucket] {
				if strings.HasPrefix(s[at:], f.words[word]) && !yield(at, word) {
					return
				}
			}
		}
	}
}
