//go:build e2e

// Package browsertest drives the web page in a real Chromium, for the api's tests and those of the whole pipeline.
package browsertest

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

// Browser is one tab. Each method waits for what it needs, and fails the test if that does not come.
type Browser struct {
	t   *testing.T
	ctx context.Context
}

// Open starts $CHROMIUM, or chromium from PATH. A script error or a breach of the page's policy fails the test.
func Open(t *testing.T) *Browser {
	t.Helper()
	path, err := exec.LookPath(cmp.Or(os.Getenv("CHROMIUM"), "chromium"))
	must(t, err)
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WindowSize(1280, 800), chromedp.Flag("no-sandbox", os.Getuid() == 0),
		chromedp.Flag("disable-background-networking", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	messages, done := chromedp.Console(ctx), make(chan struct{})
	t.Cleanup(func() { cancel(); <-done })
	go func() {
		defer close(done)
		for message, err := range messages {
			if err != nil {
				return
			}
			// The network log holds the refusals that the tests ask for.
			if message.IsException() || message.Type == "error" && message.Source != "network" {
				t.Errorf("console: %v", message)
			}
		}
	}()
	return &Browser{t, ctx}
}

// Do runs the steps.
func (b *Browser) Do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	must(b.t, chromedp.Do(b.ctx, steps...))
}

// Await waits until a JavaScript expression is true.
func (b *Browser) Await(condition string) {
	b.t.Helper()
	if _, err := chromedp.Run(b.ctx, chromedp.Poll[bool]("Boolean("+condition+")",
		chromedp.WithPollingInterval(20*time.Millisecond), chromedp.WithPollingTimeout(time.Minute))); err != nil {
		text, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.body.innerText"))
		b.t.Fatalf("%s: %v\nThe page says:\n%s", condition, err, text)
	}
}

// Sees waits for each of the texts in turn.
func (b *Browser) Sees(texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.Await(fmt.Sprintf("document.body.innerText.includes(%q)", text))
	}
}

// Press works a control from the keyboard.
func (b *Browser) Press(selector string) {
	b.t.Helper()
	b.Await(fmt.Sprintf("(e => (e?.focus(), e === document.activeElement))(document.querySelector(%q))", selector))
	b.Do(chromedp.KeyEvent(kb.Enter))
}

// Retype waits for the focus to reach a field, replaces its text and submits.
func (b *Browser) Retype(field, text string) {
	b.t.Helper()
	b.Await(fmt.Sprintf("document.activeElement.name === %q && (document.activeElement.select(), true)", field))
	b.Do(chromedp.KeyEvent(text + kb.Enter))
}

// Fill replaces the text of a field, and goes on to the next.
func (b *Browser) Fill(field, text string) {
	b.t.Helper()
	b.Await(fmt.Sprintf("(e => (e?.focus(), e?.select(), e))(document.querySelector('[name=%s]'))", field))
	b.Do(chromedp.KeyEvent(kb.Backspace + text + kb.Tab))
}

// Visit goes to an address of the page, such as "incidents?state=open".
func (b *Browser) Visit(address string) {
	b.t.Helper()
	b.Await(fmt.Sprintf("(location.hash = %q)", "#/"+address))
}

// Screenshot saves one if $SCREENSHOTS names a directory.
func (b *Browser) Screenshot(name string) {
	b.t.Helper()
	if dir := os.Getenv("SCREENSHOTS"); dir != "" {
		image, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		must(b.t, err)
		must(b.t, os.WriteFile(filepath.Join(dir, name+".png"), image, 0o600))
	}
}

// Load opens a URL.
func (b *Browser) Load(url string) {
	b.t.Helper()
	b.Do(chromedp.Navigate(url))
}

// Lacks waits until the text is nowhere on the page.
func (b *Browser) Lacks(text string) {
	b.t.Helper()
	b.Await(fmt.Sprintf("!document.body.innerText.includes(%q)", text))
}

// AwaitLive waits until the page's header says, or no longer says, that it is live.
func (b *Browser) AwaitLive(live bool) {
	b.t.Helper()
	b.Await(fmt.Sprintf("(document.getElementById('live').textContent === 'Live') === %t", live))
}

// Choose works the first button or link with that text from the keyboard, in the dialog if one is open.
func (b *Browser) Choose(text string) {
	b.t.Helper()
	b.Await(fmt.Sprintf("(e => (e?.focus(), e === document.activeElement))(%s)", control(text)))
	b.Do(chromedp.KeyEvent(kb.Enter))
}

func control(text string) string {
	return fmt.Sprintf("[...(document.querySelector('dialog[open]') ?? document).querySelectorAll('a, button')].find(e => e.textContent === %q)", text)
}

// DoubleClick clicks twice where the first button with that text is. Between the clicks it waits for a condition.
func (b *Browser) DoubleClick(text, between string) {
	b.t.Helper()
	b.Await(control(text))
	at, err := chromedp.Run(b.ctx, chromedp.Evaluate[[2]float64](fmt.Sprintf(
		"(e => (e.scrollIntoView({block: 'nearest'}), (r => [r.x + r.width / 2, r.y + r.height / 2])(e.getBoundingClientRect())))(%s)", control(text))))
	must(b.t, err)
	b.Do(chromedp.MouseClickXY(at[0], at[1]))
	b.Await(between)
	b.Do(chromedp.MouseClickXY(at[0], at[1], chromedp.ClickCount(2)))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
