package report

import (
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

// A Progress keeps one line on a terminal current. It stays silent elsewhere, and on a short run.
type Progress struct {
	doing   atomic.Pointer[string]
	done    chan struct{}
	drawing sync.WaitGroup
}

// StartProgress draws on w until Stop.
func StartProgress(w io.Writer) *Progress {
	p := &Progress{done: make(chan struct{})}
	if width := terminalWidth(w); width > 0 {
		p.drawing.Go(func() { p.draw(w, width) })
	}
	return p
}

// Say sets the line.
func (p *Progress) Say(doing string) { p.doing.Store(&doing) }

// Stop erases the line.
func (p *Progress) Stop() {
	close(p.done)
	p.drawing.Wait()
}

func (p *Progress) draw(w io.Writer, width int) {
	const erase, frames, quiet = "\r\x1b[K", `|/-\`, 500 * time.Millisecond
	start, ticker := time.Now(), time.NewTicker(125*time.Millisecond)
	defer ticker.Stop()
	for drawn := 0; ; {
		select {
		case <-p.done:
			if drawn > 0 {
				fmt.Fprint(w, erase)
			}
			return
		case <-ticker.C:
		}
		if doing, took := p.doing.Load(), time.Since(start); doing != nil && took >= quiet {
			fmt.Fprintf(w, "%s%.*s", erase, width-1, fmt.Sprintf("%c %s (%v)", frames[drawn%len(frames)], Printable(*doing), took.Truncate(time.Second)))
			drawn++
		}
	}
}
