// Package lab starts real servers for tests: nginx, Tomcat, MariaDB,
// PostgreSQL and Redis from Debian's packages, and a Go service of its own.
//
// A test binary's TestMain calls [Main], which moves the tests into a network
// namespace that holds nothing else. Each server gets a cgroup and a folder,
// and all three end with the test that started it.
//
// The tests beside the package carry the build tag "integration" and see
// millisight only as a user does, through its commands:
//
//	go test -tags integration ./runner/lab
//	go test -tags integration -run '^$' -bench . -benchtime 1x -timeout 30m ./runner/lab
//
// They need root. Without it, or without a package, a test skips and says why,
// unless CI=true, when it fails. MILLISIGHT_BIN names the binary to test in
// place of a fresh build. MILLISIGHT_KEEP names a folder in which each test's
// runs are kept. With -short, benchmarks run just long enough to show that they work.
package lab
