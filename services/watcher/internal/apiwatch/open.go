package apiwatch

import (
	"cmp"
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/crashfeed/crashfeed/services/internal/await"
	"github.com/crashfeed/crashfeed/services/internal/kube"
)

const versionTimeout = 5 * time.Second

// watch waits out the failures after which a watch can go on where it was, so that no version of an object is missed.
func (w *Watch) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	listing := options.SendInitialEvents != nil
	for delay := firstRetry; ; delay = min(2*delay, lastRetry) {
		if listing && w.client.plainLists.Load() {
			return nil, errNoStream
		}
		s, err := w.open(ctx, options, listing)
		switch {
		case err == nil:
			return s, nil
		case listing && retryAfter(err) == 0:
			// The plain list that follows tells whether more is wrong than that the server cannot stream one.
			return nil, errNoStream
		}
		err = w.failed(ctx, kube.Explain(err, "watch", w.Resource, w.Namespace))
		if !unanswered(err) && retryAfter(err) == 0 || !await.Sleep(ctx, max(delay, retryAfter(err))) {
			return nil, err
		}
	}
}

func (w *Watch) open(ctx context.Context, options metav1.ListOptions, listing bool) (*stream, error) {
	requestCtx, cancel := context.WithCancel(ctx)
	s := &stream{Watch: w, events: make(chan watch.Event), cancel: cancel, asked: time.Now(), listing: listing, beganAsList: listing}
	options.Watch = true
	if !listing {
		options.TimeoutSeconds = new(int64(w.pace.term / time.Second))
	}
	if continuous := w.continuous.Swap(false); !listing && !continuous {
		rewound := make(chan bool, 1)
		s.rewound = rewound
		go func() { rewound <- w.rewoundFrom(requestCtx, options.ResourceVersion) }()
	}
	overdue := time.AfterFunc(s.patience(), func() {
		if listing {
			w.client.stopStreaming(w.log)
			cancel()
		} else {
			s.silent(ctx)
		}
	})
	var source watch.Interface
	err := send(requestCtx, func(ctx context.Context) (err error) {
		source, err = w.client.get(w.Scope, &options).Watch(ctx)
		return err
	})
	if !overdue.Stop() {
		err = &unansweredError{errSilent}
	}
	if err == nil {
		err = w.client.verify(requestCtx, s.asked)
	}
	if err != nil {
		if cancel(); source != nil {
			source.Stop()
		}
		return nil, err
	}
	w.granted()
	go s.pass(requestCtx, source)
	return s, nil
}

// rewoundFrom reports whether the server is known to stand before a version, as after a restore of etcd. It grants
// a watch from such a version, and sends nothing on it. A list of one name is the cheapest way to ask.
func (w *Watch) rewoundFrom(ctx context.Context, version string) bool {
	ctx, cancel := context.WithTimeout(ctx, versionTimeout)
	defer cancel()
	scope := w.Scope
	if !scope.Clustered {
		scope.Namespace = cmp.Or(scope.Namespace, metav1.NamespaceDefault)
	}
	options := metav1.ListOptions{Limit: 1, FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, "crashfeed").String()}
	list, err := w.client.readPage(ctx, scope, &options)
	if err != nil {
		return false
	}
	order, err := resourceversion.CompareResourceVersion(list.GetResourceVersion(), version)
	return err == nil && order < 0
}
