package powervs

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/IBM/go-sdk-core/v5/core"
	rc "github.com/IBM/platform-services-go-sdk/resourcecontrollerv2"

	"github.com/providerkit/providerkit/instances/driverkit"
)

// The IDs of PowerVS and its plan in IBM's catalog.
const (
	catalogService = "abd259f0-9990-11e8-acc8-b9f54a8f1661"
	catalogPlan    = "f165dd34-3a40-423b-9d95-e90a23f724dd"
)

// open returns the workspace's API, after looking its name up if that has not been done. The answer
// is kept for good: were the name to pass to another workspace, this cluster's Nodes would turn foreign.
func (d *Driver) open(ctx context.Context) (api, error) {
	if d.workspace.Load() == nil {
		id, err := d.lookUpWorkspace(ctx)
		if err != nil {
			return api{}, fmt.Errorf("looking up the workspace %q: %w", d.cfg.WorkspaceName, err)
		}
		d.workspace.CompareAndSwap(nil, &id)
	}
	return api{Driver: d, workspace: *d.workspace.Load()}, nil
}

func (d *Driver) lookUpWorkspace(ctx context.Context) (string, error) {
	opts := &rc.ListResourceInstancesOptions{Name: &d.cfg.WorkspaceName, ResourceID: core.StringPtr(catalogService), ResourcePlanID: core.StringPtr(catalogPlan)}
	found, err := driverkit.Pages(func(string) (_ []rc.ResourceInstance, next string, _ error) {
		page, err := d.resourcePage(ctx, opts)
		if err != nil {
			return nil, "", err
		}
		if opts.Start, _ = page.GetNextStart(); text(opts.Start) == "" && text(page.NextURL) != "" {
			return nil, "", errors.New("the link to the next page has no start token")
		}
		return page.Resources, text(opts.Start), nil
	})
	if err != nil {
		return "", err
	}
	return onlyWorkspace(found, d.cfg.WorkspaceName)
}

func (d *Driver) resourcePage(ctx context.Context, opts *rc.ListResourceInstancesOptions) (page *rc.ResourceInstancesList, err error) {
	err = d.do(ctx, func(client *http.Client, token string) error {
		service, err := rc.NewResourceControllerV2(&rc.ResourceControllerV2Options{
			URL: d.urls.resourceController.String(), Authenticator: &core.BearerTokenAuthenticator{BearerToken: token},
		})
		if err != nil {
			return err
		}
		service.Service.SetHTTPClient(client)
		if page, _, err = service.ListResourceInstancesWithContext(ctx, opts); err == nil && page == nil {
			return errors.New("it has no resources array")
		}
		return err
	})
	return page, err
}

func onlyWorkspace(resources []rc.ResourceInstance, name string) (string, error) {
	var ids []string
	for _, r := range resources {
		if strings.EqualFold(text(r.Name), name) && !slices.Contains(ids, text(r.GUID)) {
			ids = append(ids, text(r.GUID))
		}
	}
	switch {
	case len(ids) == 0:
		return "", errors.New("the API key can see no PowerVS workspace of that name")
	case len(ids) > 1:
		return "", fmt.Errorf("%d workspaces have that name (%s); configure one by its ID", len(ids), strings.Join(ids, ", "))
	case !identifier.MatchString(ids[0]):
		return "", fmt.Errorf("its GUID, %.64q, is not valid", ids[0])
	}
	return ids[0], nil
}
