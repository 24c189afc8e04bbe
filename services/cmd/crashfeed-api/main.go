// Command crashfeed-api serves crashfeed's HTTP api and web page.
package main

import (
	"context"

	"github.com/crashfeed/crashfeed/services/api"
	"github.com/crashfeed/crashfeed/services/internal/service"
	"github.com/crashfeed/crashfeed/services/internal/store"
)

func main() {
	var (
		config api.Config
		redis  store.RedisConfig
	)
	service.Main(service.Program{
		Name:         "crashfeed-api",
		Summary:      "Serves incidents, crashes, pods, silences and the web page.",
		Listen:       api.DefaultListen,
		Configs:      []any{&config, &redis},
		CheckPolicy:  config.Check,
		OwnsListener: true,
		Starting:     api.Starting(),
		Run: func(ctx context.Context, env service.Env) error {
			// Redis is no condition of readiness: without it the page still shows the history, and says what is wrong.
			reader, err := store.OpenRedis(redis, env.Log)
			if err != nil {
				return err
			}
			defer reader.Close()
			return api.Run(ctx, config, env, reader)
		},
	})
}
