//go:build linux

package lab

import (
	"path/filepath"
	"testing"
)

// TomcatConfig sizes Tomcat's queues.
type TomcatConfig struct {
	// Database is the MariaDB that every request reads a row from.
	Database *Server
	// Workers bounds the threads, the accepted connections and the database pool alike.
	Workers int
	// Backlog is the length of the accept queue.
	Backlog int
}

// StartTomcat starts Tomcat 10 with one page, at "/".
func StartTomcat(tb testing.TB, config TomcatConfig) *Server {
	tb.Helper()
	java := Need(tb, "default-jre-headless", "java")
	bin := filepath.Dir(Need(tb, "tomcat10-common", "/usr/share/tomcat10/bin/bootstrap.jar"))
	driver := Need(tb, "libmariadb-java", "/usr/share/java/mariadb-java-client.jar")
	s := newServer(tb, "tomcat")
	s.Socket = ""
	values := struct {
		*Server
		TomcatConfig
		Driver string
	}{s, config, driver}
	for _, path := range []string{"conf/server.xml", "conf/web.xml", "conf/catalina.properties", "webapps/ROOT/item.jsp"} {
		s.render(path, values)
	}
	s.start(java,
		// One quick compiler and a roomy heap keep the JVM from adding stalls of its own.
		"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xms512m", "-Xmx512m", "-Xmn64m", "-XX:+AlwaysPreTouch", "-XX:-UsePerfData",
		"-Dcatalina.home="+filepath.Dir(bin), "-Dcatalina.base="+s.dir, "-Djava.io.tmpdir="+s.dir,
		"-cp", bin+"/bootstrap.jar:"+bin+"/tomcat-juli.jar", "org.apache.catalina.startup.Bootstrap", "start")
	s.await("answers", func() error { return get(s.URL("/")) })
	return s
}
