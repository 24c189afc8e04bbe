package chaos

import (
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/crashfeed/crashfeed/deploy/e2e/harness"
)

var allFaults = []fault{
	{name: "watcher-killed", breaks: []part{watchers}, blinds: true, inject: killWatcher},
	{name: "classifier-killed", breaks: []part{classifiers}, inject: killAny(harness.Classifier)},
	{name: "emitter-killed", breaks: []part{emitters}, inject: killAny(harness.Emitter)},
	{name: "api-killed", breaks: []part{apis}, inject: killAny(harness.API)},
	killAt(harness.Classifier, classifiers, "stepped"),
	killAt(harness.Classifier, classifiers, "committed"),
	killAt(harness.Classifier, classifiers, "published"),
	killAt(harness.Classifier, classifiers, "cleared"),
	killAt(harness.Emitter, emitters, "received"),
	killAt(harness.Emitter, emitters, "sent"),
	killAt(harness.Emitter, emitters, "recorded"),
	{name: "watcher-paused", breaks: []part{watchers}, blinds: true, inject: pauseWatcher},
	{name: "classifier-paused", breaks: []part{classifiers}, inject: pauseClassifier},
	{name: "emitter-paused", breaks: []part{emitters}, inject: pauseEmitter},
	{name: "watcher-clock-ahead", breaks: []part{watchers}, blinds: true, inject: skewWatcher("clock-ahead")},
	{name: "watcher-clock-behind", breaks: []part{watchers}, blinds: true, inject: skewWatcher("clock-behind")},

	{name: "nats-node-killed", breaks: []part{natsServers}, stopsNATS: true, inject: killNATSNode},
	{name: "nats-restarted", breaks: []part{natsServers}, stopsNATS: true, inject: restartNATS},
	{name: "snapshots-deleted", breaks: []part{natsServers}, blinds: true, erases: true, inject: deleteSnapshots},
	{name: "snapshots-expired", breaks: []part{classifiers, natsServers}, blinds: true, erases: true, inject: expireSnapshots},
	{name: "snapshots-full", breaks: []part{natsServers}, inject: fill(harness.Snapshots)},
	{name: "events-full", breaks: []part{natsServers}, inject: fill(harness.Events)},
	{name: "nats-ack-lost", breaks: []part{natsServers}, inject: loseAcks},
	{name: "nats-disk-full", breaks: []part{natsServers}, stopsNATS: true, inject: fillDisk},
	{name: "incidents-full", breaks: []part{natsServers}, inject: fillBucket("INCIDENTS")},
	// A send that could not be recorded is repeated by the next emitter, so none is killed meanwhile.
	{name: "told-full", breaks: []part{emitters, natsServers}, inject: fillTold},
	{name: "garbage", breaks: []part{natsServers}, inject: plantGarbage},

	{name: "redis-restarted", breaks: []part{redisServer}, inject: restartRedis},
	{name: "redis-emptied", breaks: []part{redisServer}, blinds: true, erases: true, inject: emptyRedis},
	{name: "redis-rolled-back", breaks: []part{redisServer}, blinds: true, erases: true, inject: rollRedisBack},
	{name: "redis-out-of-memory", breaks: []part{redisServer}, inject: starveRedis},
	{name: "redis-reply-lost", breaks: []part{redisServer}, inject: loseCommitReply},

	{name: "apiserver-restarted", breaks: []part{kubeAPI}, blinds: true, inject: restartAPIServer},
	{name: "watch-expired", breaks: []part{kubeAPI}, blinds: true, inject: expireWatches},
	{name: "rights-revoked", breaks: []part{watchers, kubeAPI}, blinds: true, inject: revokeRights},
	{name: "connection-silent", breaks: []part{watchers, kubeAPI}, blinds: true, inject: silenceConnections},

	{name: "sink-500", breaks: []part{webhook}, inject: answer(http.StatusInternalServerError)},
	{name: "sink-429", breaks: []part{webhook}, inject: answer(http.StatusTooManyRequests)},
	{name: "sink-hangs", breaks: []part{webhook}, inject: answer(harness.Hang)},
}

// linger keeps a fault up for a few seconds.
func (r *rig) linger(random *rand.Rand) { r.t.sleep(between(random, time.Second, 4*time.Second)) }

func answer(status int) func(*rig, *rand.Rand) {
	return func(r *rig, random *rand.Rand) {
		before := r.Webhook.Refused()
		r.Webhook.Answer(status)
		harness.Await(r.t, "a send to the broken sink", func() error { return harness.Want(r.Webhook.Refused() > before, true) })
		r.linger(random)
		r.Webhook.Answer(http.StatusOK)
	}
}
