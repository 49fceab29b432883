package testcluster

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
)

// existing is a cluster that someone else runs, known by its kubeconfig's path.
type existing string

func useExisting(path string) (Cluster, error) {
	path, err := filepath.Abs(path)
	if err == nil {
		_, err = os.Stat(path)
	}
	if err != nil {
		return nil, fmt.Errorf("E2E_KUBECONFIG must be the absolute path of a kubeconfig: %w", err)
	}
	return existing(path), nil
}

func (e existing) String() string                                     { return "the cluster of " + string(e) }
func (e existing) Kubeconfig() string                                 { return string(e) }
func (existing) DeriveImage(context.Context, string, ...string) error { return ErrNoImages }
func (existing) LoadPostgres(context.Context) error                   { return ErrNoImages }
func (existing) Stop(context.Context) error                           { return nil }
