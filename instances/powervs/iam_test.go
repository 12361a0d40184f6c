package powervs_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/instancestest"
	"github.com/providerkit/providerkit/instances/powervs"
	"github.com/providerkit/providerkit/instances/powervs/powervstest"
)

func TestARotatedKeyFileNeedsNoRestart(t *testing.T) {
	s := newServer(t, powervstest.Options{ByName: true})
	path, err := s.WriteConfig(t.TempDir())
	must(t, err)
	cfg, err := powervs.LoadConfig(path, powervs.LoadOptions{})
	must(t, err)
	d := newDriver(t, cfg)
	for _, key := range []string{"first", "second+&=key"} {
		s.SetPasswords(key, key)
		s.Faults().FailOnce(instancestest.LostSession, 1)
		_, err := d.List(t.Context())
		must(t, err)
	}
	must(t, d.Close(t.Context()))
	if _, err := d.List(t.Context()); !errors.Is(err, instances.ErrClosed) {
		t.Errorf("after Close: got %v", err)
	}
}

func TestATokenIsRenewedEarlyAndOutlastsAnOutageOfIAM(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		issued, status, used := 0, http.StatusOK, ""
		d := newDriver(t, script(func(r *http.Request) (int, string) {
			if !isLogin(r) {
				used = r.Header.Get("Authorization")
				return http.StatusOK, `{"pvmInstances":[]}`
			}
			if status == http.StatusOK {
				issued++
			}
			return status, fmt.Sprintf(`{"access_token":"t%d","expires_in":3600}`, issued)
		}).config())
		after := func(wait time.Duration, want string) {
			t.Helper()
			time.Sleep(wait)
			if _, err := d.List(t.Context()); err != nil || used != "Bearer "+want {
				t.Errorf("got %v with %s, want %s", err, used, want)
			}
		}
		after(0, "t1")
		after(47*time.Minute, "t1")
		status = http.StatusServiceUnavailable
		after(2*time.Minute, "t1")
		status = http.StatusOK
		after(time.Minute, "t2")
		after(time.Minute, "t2")
	})
}

func TestOnlyARefusalByIAMIsABadLogin(t *testing.T) {
	for status, want := range map[int]bool{200: false, 307: false, 400: true, 401: true, 403: true, 404: false, 429: false, 500: false} {
		requests := 0
		_, err := newDriver(t, script(func(*http.Request) (int, string) { requests++; return status, `{}` }).config()).List(t.Context())
		isNetwork := errors.As(err, new(net.Error))
		if wantError(t, err, "IAM"); errors.Is(err, instances.ErrUnauthorized) != want || isNetwork || requests != 1 {
			t.Errorf("%d: got %v after %d requests", status, err, requests)
		}
	}
}

func TestErrorsQuoteNoSecret(t *testing.T) {
	for part, secret := range map[string]string{"identity": "secret-key", "pvm-instances": "secret-token"} {
		cfg := replies(nil).but(part, always(http.StatusUnauthorized, `{"errorMessage":"`+secret+` is wrong"}`)).config()
		_, err := newDriver(t, cfg).List(t.Context())
		if wantError(t, err, "is wrong"); strings.Contains(err.Error(), secret) {
			t.Errorf("got %v", err)
		}
	}
}

func TestAnEmptyKeyIsNotSent(t *testing.T) {
	cfg := replies(nil).config()
	cfg.Credentials = func(context.Context) (powervs.Credentials, error) { return powervs.Credentials{}, nil }
	_, err := newDriver(t, cfg).List(t.Context())
	wantError(t, err, "API key is empty")
}

func TestATLSFailureKeepsItsCauseAtEveryEndpoint(t *testing.T) {
	untrusted := httptest.NewUnstartedServer(http.NotFoundHandler())
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	s := newServer(t, powervstest.Options{ByName: true})
	for i := range 3 {
		cfg := s.Config()
		*[]*string{&cfg.Endpoints.IAM, &cfg.Endpoints.ResourceController, &cfg.Endpoints.PowerVS}[i] = untrusted.URL
		_, err := newDriver(t, cfg).Report(t.Context())
		if !errors.As(err, new(*tls.CertificateVerificationError)) {
			t.Errorf("endpoint %d: got %v", i, err)
		}
	}
}

func TestAHungIAMCostsAWorkingTokenOneWaitAndNoLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		healthy := replies(mixedVM())
		iam := healthy
		d := newDriver(t, healthy.but("identity", func(r *http.Request) (int, string) { return iam(r) }).config())
		_, err := d.List(t.Context())
		must(t, err)
		iam = hang
		time.Sleep(49 * time.Minute)
		start := time.Now()
		vms, err := d.List(t.Context())
		must(t, err)
		if nic := vms[0].NICs[1]; len(nic.Addresses) != 1 || time.Since(start) != 10*time.Second {
			t.Errorf("got %+v after %v", nic, time.Since(start))
		}
	})
}

func TestAProxysPageIsNotARejectedKey(t *testing.T) {
	for _, status := range []int{http.StatusBadRequest, http.StatusForbidden} {
		for _, atLogin := range []bool{true, false} {
			blocked := true
			d := newDriver(t, script(func(r *http.Request) (int, string) {
				if blocked && isLogin(r) == atLogin {
					return status, "<html>Blocked</html>"
				}
				return http.StatusOK, `{"access_token":"t","pvmInstances":[]}`
			}).config())
			_, err := d.List(t.Context())
			if wantError(t, err, "proxy"); errors.Is(err, instances.ErrUnauthorized) {
				t.Errorf("%d: got %v", status, err)
			}
			blocked = false
			_, err = d.List(t.Context())
			must(t, err)
		}
	}
}
