// Command crashfeed-classifier turns the snapshots on NATS into crash and incident events, with Redis as its memory.
package main

import (
	"context"
	"errors"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/classifier"
	"github.com/crashfeed/crashfeed/services/internal/service"
	"github.com/crashfeed/crashfeed/services/internal/store"
)

func main() {
	go service.SpareMemory(context.Background(), service.Roomy)
	var config store.RedisConfig
	service.Main(service.Program{
		Name:    "crashfeed-classifier",
		Summary: "Turns the snapshots on NATS into crash and incident events, with Redis as its memory.",
		Listen:  "127.0.0.1:8082",
		Configs: []any{&config},
		Run: func(ctx context.Context, env service.Env) error {
			redis, err := store.OpenRedis(config, env.Log)
			if err != nil {
				return err
			}
			defer func() { _ = redis.Close() }()
			env.Health.Check("redis", func() error {
				ctx, cancel := context.WithTimeout(ctx, time.Second)
				defer cancel()
				return redis.Ping(ctx)
			})
			// A restart would only wait again, and later.
			waiting := env.Health.Task(client.Classifier, "start")
			waiting.Block(client.StoreUnavailable, errors.New("cannot reach Redis"))
			if err := redis.Await(ctx); err != nil {
				return err
			}
			waiting.End()
			return classifier.Run(ctx, env, redis)
		},
	})
}
