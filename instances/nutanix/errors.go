package nutanix

import (
	"cmp"
	"encoding/json"
	"net/http"
	"regexp"
	"strings"

	"github.com/providerkit/providerkit/instances/driverkit"
)

// A refusal is what Prism says in a reply other than 200. Something in front of it says nothing.
type refusal struct {
	reason, message string

	noSuchVM bool   // Prism itself said so
	vm       string // of which VM, if it said
}

type v3Error struct {
	Kind     string
	Messages []struct{ Reason, Message string } `json:"message_list"`
}

func readRefusal(body []byte) (e refusal) {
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
	return e
}

// explain puts Prism's words and our advice into a status error.
func explain(e *driverkit.StatusError) {
	switch r := readRefusal(e.Body); {
	case e.Code == http.StatusUnauthorized:
		e.Message = "" // what a server says of a login may quote it
	case e.Code == http.StatusForbidden:
		e.Message, e.Hint = r.String(), "give the user's role permission to view this"
	case e.Code == http.StatusNotFound && !r.noSuchVM:
		e.Message, e.Hint = r.String(), "the route is not served, or a proxy answered"
	default:
		e.Message = r.String()
	}
}

func (r refusal) String() string {
	return strings.TrimPrefix(strings.TrimSuffix(r.reason+": "+r.message, ": "), ": ")
}

// refused returns what Prism said, if err is a reply with one of codes.
func refused(err error, codes ...int) (refusal, bool) {
	if e, ok := driverkit.AsStatus(err, codes...); ok {
		return readRefusal(e.Body), true
	}
	return refusal{}, false
}

// noSuchVM reports whether err is Prism's own word that it has no VM with that ID.
func noSuchVM(err error, id string) bool {
	r, _ := refused(err, http.StatusNotFound)
	return r.noSuchVM && strings.EqualFold(cmp.Or(r.vm, id), id)
}

// noRoute reports whether err says that a path is not served, which says nothing of any VM.
func noRoute(err error) bool {
	r, ok := refused(err, http.StatusNotFound, http.StatusGone)
	return ok && !r.noSuchVM
}

// passingFault matches the error groups of a throttle and of a failing service, which can come with any status.
var passingFault = regexp.MustCompile(`(?i)RATE_LIMIT|INTERNAL|SERVICE_`)

// invalidRequest reports whether err says that Prism would never accept the request.
func invalidRequest(err error) bool {
	r, ok := refused(err, http.StatusBadRequest, http.StatusUnprocessableEntity)
	return ok && !passingFault.MatchString(r.reason)
}
