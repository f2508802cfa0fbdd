# shellcheck shell=bash
# MySQL and Keystone in $DIR.

# On SQLite, parallel uploads hit "database is locked" and strand images in `saving`.
start_mysql() {
  # A socket's path holds about 100 bytes, which $DIR may exceed.
  ln -s "$(mktemp -d /tmp/osimage-mysql.XXXXXX)" "$DIR/mysql-socket"
  MYSQL_SOCKET=$(readlink "$DIR/mysql-socket")/socket
  local server=("$K8S/mysqld" --no-defaults --user "$(id -un)" --datadir "$DIR/mysql")
  logged mysql-setup "${server[@]}" --initialize-insecure
  printf 'create database if not exists %s character set utf8mb3;\n' keystone glance >"$DIR/init.sql"
  define mysql "${server[@]}" --skip-networking --mysqlx=off --socket "$MYSQL_SOCKET" --skip-log-bin \
    --performance-schema=off --innodb-flush-log-at-trx-commit=0 --max-connections 500 --init-file "$DIR/init.sql"
  ready_when mysql "$OS/python" -c 'import sys, pymysql; pymysql.connect(user="root", unix_socket=sys.argv[1], database="glance")' \
    "$MYSQL_SOCKET"
  launch mysql
  await mysql
}

start_keystone() {
  local home=$DIR/keystone
  mkdir -p "$home"/{fernet,receipts,credentials}
  cat >"$home/keystone.conf" <<END
[DEFAULT]
transport_url = fake://
[database]
connection = mysql+pymysql://root@/keystone?unix_socket=$MYSQL_SOCKET
# Needs a single worker. With a backend that does not pickle, creating an application credential can fail.
[cache]
backend = dogpile.cache.memory_pickle
[identity]
password_hash_rounds = 4
[fernet_tokens]
key_repository = $home/fernet
[fernet_receipts]
key_repository = $home/receipts
[credential]
key_repository = $home/credentials
END
  local manage=(logged keystone-setup "$OS/keystone-manage" --config-file "$home/keystone.conf")
  "${manage[@]}" db_sync
  "${manage[@]}" fernet_setup --keystone-user "$(id -un)" --keystone-group "$(id -gn)"
  "${manage[@]}" bootstrap --bootstrap-password secret --bootstrap-region-id RegionOne \
    --bootstrap-public-url "$KEYSTONE/v3" --bootstrap-internal-url "$KEYSTONE/v3"
  # oslo.config parses sys.argv, so gunicorn's own flags must not be left in it.
  printf 'import sys\nsys.argv = sys.argv[:1]\nfrom keystone.wsgi.api import application\n' >"$home/app.py"
  # One thread: Keystone keeps the caller's token on an object that all requests share.
  define keystone "OS_KEYSTONE_CONFIG_DIR=$home" "$OS/gunicorn" --chdir "$home" \
    --bind "${KEYSTONE#http://}" --threads 1 --timeout 0 --access-logfile - app:application
  ready_at keystone "$KEYSTONE/v3"
  launch keystone
  await keystone
}
