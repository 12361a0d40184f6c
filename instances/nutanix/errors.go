package nutanix

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/providerkit/providerkit/instances"
)

// An apiError is a reply other than 200, from Prism or from something in front of it.
type apiError struct {
	request string
	status  int
	reason  string // Prism's word for the error, if it gave one
	message string

	noSuchVM bool   // Prism itself said so
	vm       string // of which VM, if it said
}

type v3Error struct {
	Kind     string
	Messages []struct{ Reason, Message string } `json:"message_list"`
}

// newAPIError keeps secret, which the reply may quote, out of the error.
func newAPIError(request string, status int, body []byte, secret string) *apiError {
	e := &apiError{request: request, status: status}
	// Each reading keeps what fits it. A body that fits none leaves the status to speak.
	var v4 struct {
		Data struct {
			Error []struct {
				Code, ErrorGroup, Message string
				ArgumentsMap              struct {
					VM string `json:"vm_uuid"`
				}
			}
		}
	}
	_ = json.Unmarshal(body, &v4)
	var v3 struct {
		v3Error
		Status v3Error
	}
	_ = json.Unmarshal(body, &v3)
	if len(v3.Messages) == 0 {
		v3.v3Error = v3.Status
	}

	switch {
	case len(v4.Data.Error) > 0:
		first := v4.Data.Error[0]
		e.reason, e.message, e.vm = cmp.Or(first.ErrorGroup, first.Code), first.Message, first.ArgumentsMap.VM
		e.noSuchVM = len(v4.Data.Error) == 1 && (e.reason == "VM_NOT_FOUND" || e.reason == "VMM-30100")
	case len(v3.Messages) > 0:
		e.reason, e.message = v3.Messages[0].Reason, v3.Messages[0].Message
		e.noSuchVM = len(v3.Messages) == 1 && e.reason == "ENTITY_NOT_FOUND" && cmp.Or(v3.Kind, "vm") == "vm"
	}
	e.message = strings.ReplaceAll(e.message, secret, "[redacted]")
	return e
}

func (e *apiError) Error() string {
	text := fmt.Sprintf("%s: %d %s", e.request, e.status, http.StatusText(e.status))
	// What a server says of a login may quote it.
	if e.status != http.StatusUnauthorized && e.reason+e.message != "" {
		text += fmt.Sprintf(" (%.64q: %.300q)", e.reason, e.message)
	}
	switch {
	case e.status == http.StatusUnauthorized:
		text += ": " + instances.ErrUnauthorized.Error()
	case e.status == http.StatusForbidden:
		text += "; give the user's role permission to view this"
	case e.status == http.StatusNotFound && !e.noSuchVM:
		text += "; the route is not served, or a proxy answered"
	case e.status/100 == 3:
		text += "; redirects are not followed, so configure Prism Central's own address"
	}
	return text
}

func (e *apiError) Is(target error) bool {
	return target == instances.ErrUnauthorized && e.status == http.StatusUnauthorized
}

func hasStatus(err error, status int) bool {
	var e *apiError
	return errors.As(err, &e) && e.status == status
}

// noSuchVM reports whether err is Prism's own word that it has no VM with that ID.
func noSuchVM(err error, id string) bool {
	var e *apiError
	return errors.As(err, &e) && e.status == http.StatusNotFound && e.noSuchVM && strings.EqualFold(cmp.Or(e.vm, id), id)
}

// noRoute reports whether err says that a path is not served, which says nothing of any VM.
func noRoute(err error) bool {
	var e *apiError
	return errors.As(err, &e) && !e.noSuchVM && (e.status == http.StatusNotFound || e.status == http.StatusGone)
}

// passingFault matches the error groups of a throttle and of a failing service, which can come with any status.
var passingFault = regexp.MustCompile(`(?i)RATE_LIMIT|INTERNAL|SERVICE_`)

// invalidRequest reports whether err says that Prism would never accept the request.
func invalidRequest(err error) bool {
	var e *apiError
	return errors.As(err, &e) && (e.status == http.StatusBadRequest || e.status == http.StatusUnprocessableEntity) && !passingFault.MatchString(e.reason)
}
