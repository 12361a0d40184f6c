package instancestest

import (
	"errors"
	"strings"
	"sync"
	"testing"

	"github.com/providerkit/providerkit/instances"
)

func tokenPlatform(t *testing.T, p Platform) TokenPlatform {
	tp, ok := p.(TokenPlatform)
	if !ok {
		t.Skip("the platform has no SetPasswords")
	}
	tp.SetPasswords("first-password", "first-password")
	return tp
}

// logins counts none where each request bears the credentials.
func logins(p Platform) (attempts, open int) {
	if lp, ok := p.(LoginPlatform); ok {
		return lp.Logins()
	}
	return 0, 0
}

func testSessions(t *testing.T, platform Platform) {
	p := tokenPlatform(t, platform)
	n, _ := addVM(t, p)

	// One lookup shows what a login is here: some platforms take two, for two APIs.
	start, _ := logins(p)
	newRig(t, p).mustFind(n)
	mark, openBefore := logins(p)
	perLogin := mark - start

	r := newRig(t, p)
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			if _, err := r.List(t.Context()); err != nil {
				t.Errorf("List: %v", err)
			}
		})
	}
	wg.Wait()
	r.mustFind(n)
	if now, _ := logins(p); now-mark != perLogin {
		t.Errorf("nine calls made %d logins, and one call %d", now-mark, perLogin)
	}

	p.SetPasswords("second-password", "second-password")
	r.mustFind(n)
	must(t, r.inv.Close(t.Context()))
	if _, open := logins(p); open != openBefore {
		t.Errorf("rotation and Close left %d sessions open", open-openBefore)
	}

	r = newRig(t, p)
	r.mustFind(n)
	p.SetPasswords("third-password", "third-password")
	for range 2 {
		p.Faults().FailOnce(LostSession, 1)
		r.mustFind(n)
	}
}

func testRejectedPassword(t *testing.T, platform Platform) {
	p := tokenPlatform(t, platform)
	n, _ := addVM(t, p)
	p.SetPasswords("first-password", "wrong-password")
	defer p.SetPasswords("first-password", "first-password")
	before, _ := logins(p)

	r := newRig(t, p)
	for range 5 {
		_, err := r.lookup(n)
		if !errors.Is(err, instances.ErrUnauthorized) || strings.Contains(err.Error(), "wrong-password") {
			t.Fatalf("got %v; want ErrUnauthorized, without the password", err)
		}
	}
	_, counted := p.(LoginPlatform)
	if after, _ := logins(p); counted && after-before != 1 {
		t.Errorf("the wrong password was tried %d times; that locks accounts", after-before)
	}
	p.SetPasswords("first-password", "first-password")
	r.mustFind(n)
}
