//go:build !linux

package service

import (
	"context"
	"errors"
)

var errNeedsLinux = errors.New("the demo service runs only on Linux")

// Service cannot be started on this system.
type Service struct{}

// Start fails on this system.
func Start(context.Context, Config) (*Service, error) { return nil, errNeedsLinux }

// RunTier fails on this system.
func RunTier([]string) error { return errNeedsLinux }

// Tiers returns none on this system.
func (*Service) Tiers() []Tier { return nil }

// Exercise fails on this system.
func (*Service) Exercise(context.Context) (Result, error) { return Result{}, errNeedsLinux }

// Close has nothing to end on this system.
func (*Service) Close() {}
