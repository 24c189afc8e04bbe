// Package upgrade has today's programs take over from those of a release. Run it with make test-upgrade.
package upgrade
