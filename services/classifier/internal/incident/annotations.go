package incident

import (
	"slices"
	"time"
)

// maxAnnotationProblems is how many one part lists.
const maxAnnotationProblems = 5

// ListAnnotationProblems brings a part's list up to date. A new one is news, since someone who has just set that annotation is
// waiting for it to work. Pods that differ in theirs and fail in turn must not make that a stream.
func (inc *Incident) ListAnnotationProblems(pt *Part, problems []string, now time.Time) {
	problems = problems[:min(len(problems), maxAnnotationProblems)]
	for _, problem := range problems {
		if !slices.Contains(pt.Evidence.AnnotationProblems, problem) && pt.AnnotationNews < maxVariants {
			pt.AnnotationNews++
			pt.Note(now, problem)
			inc.addNews(pt)
		}
	}
	pt.Evidence.AnnotationProblems = problems
}
