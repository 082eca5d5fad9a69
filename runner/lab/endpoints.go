//go:build linux

package lab

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/coder/websocket"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/redis/go-redis/v9"
)

const (
	streamPieces = 4
	// largeReplyBytes is more than the socket buffers of both ends can hold.
	largeReplyBytes = 64 << 20
)

// Endpoints returns what a [Service] serves. D is a duration such as 20ms.
//
//	/             reads an item from the store, if there is one
//	/sleep?for=D  answers after D
//	/stream?for=D answers in pieces, the first at once and the last after D
//	/large        answers with 64 MiB
//	/upload       answers once it has read the request's body
//	/poll?for=D   answers at the next /publish, or after D
//	/publish      releases every /poll
//	/events?for=D sends a server-sent event every D
//	/echo?for=D   is a WebSocket that echoes each message after D
func Endpoints(config ServiceConfig) (http.Handler, error) {
	readItem, err := itemReader(config)
	if err != nil {
		return nil, err
	}
	polls := &broadcast{next: make(chan struct{})}
	mux := http.NewServeMux()
	mux.HandleFunc("/{$}", func(w http.ResponseWriter, r *http.Request) {
		item, err := readItem(r.Context())
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		fmt.Fprintln(w, item)
	})
	mux.HandleFunc("/sleep", func(_ http.ResponseWriter, r *http.Request) { time.Sleep(delayOf(r)) })
	mux.HandleFunc("/upload", func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) })
	mux.HandleFunc("/stream", serveStream)
	mux.HandleFunc("/large", serveLarge)
	mux.HandleFunc("/poll", polls.poll)
	mux.HandleFunc("/publish", polls.publish)
	mux.HandleFunc("/events", serveEvents)
	mux.HandleFunc("/echo", serveEcho)
	return mux, nil
}

func itemReader(config ServiceConfig) (func(context.Context) (string, error), error) {
	switch {
	case config.Redis != "":
		client := redis.NewClient(&redis.Options{Addr: config.Redis})
		return func(ctx context.Context) (string, error) { return client.Get(ctx, "item").Result() }, nil
	case config.PostgreSQL != "":
		pool, err := pgxpool.New(context.Background(), config.PostgreSQL)
		return func(ctx context.Context) (name string, err error) {
			err = pool.QueryRow(ctx, "select name from items where id = 1").Scan(&name)
			return name, err
		}, err
	}
	return func(context.Context) (string, error) { return "ok", nil }, nil
}

// delayOf returns zero if the request names no duration.
func delayOf(r *http.Request) time.Duration {
	delay, _ := time.ParseDuration(r.URL.Query().Get("for"))
	return delay
}

func sendNow(w http.ResponseWriter, text string) error {
	fmt.Fprint(w, text)
	return http.NewResponseController(w).Flush()
}

func serveStream(w http.ResponseWriter, r *http.Request) {
	for range streamPieces {
		if sendNow(w, "piece\n") != nil {
			return
		}
		time.Sleep(delayOf(r) / streamPieces)
	}
}

func serveLarge(w http.ResponseWriter, _ *http.Request) {
	block := make([]byte, 1<<20)
	for range largeReplyBytes / len(block) {
		if _, err := w.Write(block); err != nil {
			return
		}
	}
}

func serveEvents(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("X-Accel-Buffering", "no") // Makes nginx pass each event on.
	for sendNow(w, "data: tick\n\n") == nil && r.Context().Err() == nil {
		time.Sleep(delayOf(r))
	}
}

func serveEcho(w http.ResponseWriter, r *http.Request) {
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	defer conn.CloseNow() //nolint:errcheck // The peer has gone by then.
	for {
		kind, message, err := conn.Read(r.Context())
		if err != nil {
			return
		}
		time.Sleep(delayOf(r))
		if conn.Write(r.Context(), kind, message) != nil {
			return
		}
	}
}

// broadcast releases all its long polls at once.
type broadcast struct {
	lock sync.Mutex
	next chan struct{}
}

func (b *broadcast) poll(w http.ResponseWriter, r *http.Request) {
	b.lock.Lock()
	next := b.next
	b.lock.Unlock()
	select {
	case <-next:
		fmt.Fprintln(w, "news")
	case <-time.After(delayOf(r)):
		w.WriteHeader(http.StatusNoContent)
	}
}

func (b *broadcast) publish(http.ResponseWriter, *http.Request) {
	b.lock.Lock()
	defer b.lock.Unlock()
	close(b.next)
	b.next = make(chan struct{})
}
