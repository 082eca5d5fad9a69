//go:build linux

package lab

import (
	"database/sql"
	"fmt"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	_ "github.com/go-sql-driver/mysql" // Registers the driver "mysql".
	_ "github.com/jackc/pgx/v5/stdlib" // Registers the driver "pgx".
	"github.com/redis/go-redis/v9"
)

// itemsTable is what the lab's applications read.
var itemsTable = []string{
	"create table items (id int primary key, name text)",
	"insert into items values (1, 'first')",
}

// Database is a SQL server that has a table called items.
type Database struct {
	*Server
	// DB is a pool of connections to it, which holds none while unused.
	DB *sql.DB
}

// StartMariaDB starts MariaDB with a database called lab, open to anyone.
func StartMariaDB(tb testing.TB) Database {
	tb.Helper()
	mariadbd := Need(tb, "mariadb-server", "/usr/sbin/mariadbd")
	s := newServer(tb, "mariadb")
	s.user = Nobody(tb)
	// Without grant tables it needs no installation: InnoDB makes its own files.
	s.start(mariadbd, "--no-defaults", "--datadir="+s.dir, "--tmpdir="+s.dir, "--socket="+s.Socket, "--port="+strconv.Itoa(s.Port),
		"--skip-grant-tables", "--skip-name-resolve", "--innodb-log-file-size=8M")
	return s.fill("mysql", "root@tcp("+s.Address()+")/", "create database lab", "use lab")
}

// StartPostgreSQL starts PostgreSQL, open to the user postgres.
func StartPostgreSQL(tb testing.TB) Database {
	tb.Helper()
	bin := filepath.Dir(Need(tb, "postgresql", "/usr/lib/postgresql/*/bin/initdb"))
	s := newServer(tb, "postgresql")
	s.user, s.quit = Nobody(tb), syscall.SIGQUIT
	s.Socket = filepath.Join(s.dir, ".s.PGSQL."+strconv.Itoa(s.Port))
	run(tb, s.command(bin+"/initdb", "--no-sync", "--no-locale", "--auth=trust", "--username=postgres", "data"))
	s.start(bin+"/postgres", "-D", "data", "-p", strconv.Itoa(s.Port), "-k", s.dir, "-h", "*", "-F")
	return s.fill("pgx", PostgreSQLURL(s))
}

// PostgreSQLURL returns the URL with which to connect to s.
func PostgreSQLURL(s *Server) string {
	return fmt.Sprintf("postgres://postgres@%s/postgres?sslmode=disable", s.Address())
}

// fill creates the table, after running the statements in first.
func (s *Server) fill(driver, source string, first ...string) Database {
	s.tb.Helper()
	db, err := sql.Open(driver, source)
	Check(s.tb, err)
	s.tb.Cleanup(func() { Check(s.tb, db.Close()) })
	db.SetMaxIdleConns(0)
	s.await("answers", db.Ping)
	conn, err := db.Conn(s.tb.Context())
	Check(s.tb, err)
	defer conn.Close()
	for _, statement := range append(first, itemsTable...) {
		_, err := conn.ExecContext(s.tb.Context(), statement)
		Check(s.tb, err)
	}
	return Database{s, db}
}

// StartRedis starts Redis, as the user nobody, with DEBUG allowed and nothing saved.
func StartRedis(tb testing.TB) *Server {
	tb.Helper()
	program := Need(tb, "redis-server", "redis-server")
	s := newServer(tb, "redis")
	s.user = Nobody(tb)
	s.start(program, "--port", strconv.Itoa(s.Port), "--unixsocket", s.Socket, "--save", "", "--enable-debug-command", "yes")
	client := redis.NewClient(&redis.Options{Addr: s.Address()})
	defer client.Close()
	s.await("answers", func() error { return client.Set(tb.Context(), "item", "first", 0).Err() })
	return s
}
