package admin

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/minnow/minnow/internal/registry"
)

// CopyResult is the result of CopySchemas.
type CopyResult struct {
	// Copied has the versions that were added to the target, in that order.
	Copied []Registration `json:"copied"`
	// Present counts the versions that the target had already.
	Present int `json:"present"`
}

// schemaCopier copies versions in the target's IMPORT mode, which keeps their ids and numbers.
type schemaCopier struct {
	source, target Registry
	result         CopyResult
	// isVisited is keyed by subject and version, with Reference.Name left empty.
	isVisited map[registry.Reference]bool
	// toDelete has the copies of soft-deleted versions.
	toDelete []registry.Reference
}

// CopySchemas copies subjects to another registry with their ids, so that the same records can be
// decoded there. It includes soft-deleted versions and all that the versions reference. Without
// subjects it copies all that the user may see. It replaces nothing, and can be run again. After an
// error, the result has what was copied before it.
func (c *Client) CopySchemas(ctx context.Context, target Registry, subjects []string) (CopyResult, error) {
	copier := &schemaCopier{source: c.registry, target: target, result: CopyResult{Copied: []Registration{}}, isVisited: make(map[registry.Reference]bool)}
	if len(subjects) == 0 {
		if err := c.registry.call(ctx, "", http.MethodGet, "/subjects", "deleted=true", nil, &subjects); err != nil {
			return copier.result, err
		}
	}
	numbers := make([][]int32, len(subjects))
	for i, subject := range subjects {
		var err error
		if numbers[i], err = c.SubjectVersions(ctx, subject, true); err != nil {
			return copier.result, err
		}
	}
	for i, subject := range subjects {
		for _, number := range numbers[i] {
			if err := copier.copy(ctx, subject, number); err != nil {
				_ = copier.softDelete(context.WithoutCancel(ctx)) // The first error is the one to report.
				return copier.result, c.failure(err, "", "copy version %d of subject %.300q", number, subject)
			}
		}
	}
	return copier.result, copier.softDelete(ctx)
}

func (s *schemaCopier) copy(ctx context.Context, subject string, number int32) error {
	key := registry.Reference{Subject: subject, Version: number}
	if s.isVisited[key] {
		return nil
	}
	s.isVisited[key] = true
	version, err := s.source.Client.Version(ctx, subject, number)
	if err != nil {
		return explainRegistry(ctx, err, subject)
	}
	for _, reference := range version.References {
		if schemaContext, _ := cutContext(subject); !strings.HasPrefix(reference.Subject, ":.") {
			reference.Subject = schemaContext + reference.Subject
		}
		if err := s.copy(ctx, reference.Subject, reference.Version); err != nil {
			return err
		}
	}
	switch present, err := s.target.Client.Version(ctx, subject, number); {
	case err == nil && present.ID == version.ID && present.Text == version.Text:
		s.result.Present++
		return nil
	case err == nil:
		return errorf(Conflict, "the target has another schema or id in version %d of subject %.300q: copy into a context of its own, with a URL that ends in /contexts/.NAME", number, subject)
	case registry.CodeOf(err).Status() != http.StatusNotFound:
		return explainRegistry(ctx, err, subject)
	}
	return s.importVersion(ctx, subject, version)
}

// importVersion puts the subject in IMPORT mode for one version, and then restores its previous mode.
func (s *schemaCopier) importVersion(ctx context.Context, subject string, version *registry.Version) (err error) {
	modePath, former := "/mode/"+url.PathEscape(subject), map[string]string{}
	if err := s.target.call(ctx, subject, http.MethodGet, modePath, "", nil, &former); err != nil && KindOf(err) != NotFound {
		return err
	}
	if strings.HasPrefix(former["mode"], "READONLY") {
		return errorf(Conflict, "subject %.300q is in %s mode in the target", subject, former["mode"])
	}
	if err := s.target.call(ctx, subject, http.MethodPut, modePath, "force=true", map[string]string{"mode": "IMPORT"}, nil); err != nil {
		return err
	}
	defer func() {
		method, body := http.MethodPut, any(former)
		if len(former) == 0 {
			method, body = http.MethodDelete, nil
		}
		// This also runs after an interruption. In IMPORT mode, producers could not register schemas.
		err = cmp.Or(err, s.target.call(context.WithoutCancel(ctx), subject, method, modePath, "", body, nil))
	}()
	imported := struct {
		registry.Definition
		ID      int32 `json:"id"`
		Version int32 `json:"version"`
	}{version.Definition, version.ID, version.Version}
	if err := s.target.call(ctx, subject, http.MethodPost, subjectPath(subject)+"/versions", "", imported, nil); err != nil {
		return err
	}
	s.result.Copied = append(s.result.Copied, Registration{Subject: subject, Version: version.Version, ID: version.ID, Created: true})
	if version.IsDeleted() {
		s.toDelete = append(s.toDelete, registry.Reference{Subject: subject, Version: version.Version})
	}
	return nil
}

// softDelete deletes the copies of soft-deleted versions. It runs after all copying, because a new
// version cannot reference a deleted one. It deletes in reverse order, because a referenced version
// cannot be deleted.
func (s *schemaCopier) softDelete(ctx context.Context) error {
	for _, version := range slices.Backward(s.toDelete) {
		path := fmt.Sprintf("%s/versions/%d", subjectPath(version.Subject), version.Version)
		if err := s.target.call(ctx, version.Subject, http.MethodDelete, path, "", nil, nil); err != nil {
			return err
		}
	}
	return nil
}
