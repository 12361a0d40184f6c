package connect

import (
	"errors"
	"fmt"

	"github.com/vmware/govmomi/fault"
	"github.com/vmware/govmomi/vapi/rest"
	"github.com/vmware/govmomi/vim25/types"
)

// HasFault reports whether err is, or wraps, a vSphere fault of type F.
func HasFault[F types.BaseMethodFault](err error) bool {
	_, ok := AsFault[F](err)
	return ok
}

type faultError interface {
	error
	Fault() types.BaseMethodFault
}

// AsFault returns the first vSphere fault in err, or that fault's cause, if it is of type F.
func AsFault[F types.BaseMethodFault](err error) (found F, ok bool) {
	// fault.In can unwrap too, but panics on an error that wraps nil, as a failed DNS lookup does.
	var carrier faultError
	if errors.As(err, &carrier) {
		fault.In(carrier, func(f types.BaseMethodFault, _ string, _ []types.LocalizableMessage) bool {
			found, ok = f.(F)
			return ok
		})
	}
	return found, ok
}

// HasStatus reports whether err is, or wraps, a REST reply with that status.
func HasStatus(err error, status int) bool {
	for ; err != nil; err = errors.Unwrap(err) {
		if rest.IsStatusError(err, status) {
			return true
		}
	}
	return false
}

// Recover is deferred around those of govmomi's helpers that panic on a malformed reply.
func Recover(err *error) {
	if p := recover(); p != nil {
		*err = fmt.Errorf("the reply is malformed: %v", p)
	}
}
