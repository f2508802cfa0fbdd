# shellcheck shell=bash
# A Glance in $DIR, on $KEYSTONE and $MYSQL_SOCKET.

# configure_glance URL [SETTING...]
configure_glance() {
  local url=$1 home=$DIR/glance setting
  local methods=glance-direct,web-download,copy-image hosts=127.0.0.1 token_cache=300 plugins='' limits=''
  local stores='enabled_backends = fast:file, cheap:file' default_store='default_backend = fast'
  local environment=("OS_GLANCE_CONFIG_DIR=$home")
  local server=("$OS/gunicorn" --bind "${url#http://}" --threads 16 --timeout 0 --access-logfile -
    glance.wsgi.api:application)
  mkdir -p "$home"/{fast,cheap,staging,tasks}
  echo '{}' >"$home/policy.yaml"

  for setting in "${@:2}"; do
    case $setting in
      import-methods=*) methods=${setting#*=} ;;
      single-store)
        stores="node_staging_uri = file://$home/staging"
        default_store="filesystem_store_datadir = $home/fast"
        ;;
      size-cap=*) limits+="image_size_cap = ${setting#*=}"$'\n' ;;
      quota=*) limits+="user_storage_quota = ${setting#*=}"$'\n' ;;
      page-size=*) limits+="api_limit_max = ${setting#*=}"$'\n' ;;
      web-download=filtered) hosts=mirror.invalid ;;
      # Keystone, used as a proxy, answers every download with 404.
      web-download=failing) environment+=("http_proxy=$KEYSTONE" "no_proxy=${KEYSTONE#http://}") ;;
      convert)
        plugins=image_conversion
        mkdir -p "$home/bin"
        ln -s "$HERE/qemu_img.py" "$home/bin/qemu-img"
        environment+=("PATH=$PATH:$home/bin")
        ;;
      members-manage-stores)
        printf '%s: role:member\n' copy_image get_image_location delete_image_location >"$home/policy.yaml"
        ;;
      no-token-cache) token_cache=-1 ;;
      uwsgi)
        server=("$OS/pyuwsgi" --http-socket "${url#http://}" --module glance.wsgi.api:application --master
          --lazy-apps --threads 16 --die-on-term --http-auto-chunked --http-chunked-input --http-raw-body
          --socket-timeout 10 --buffer-size 65535 --add-header 'Connection: close')
        ;;
      *) die "unknown Glance setting: $setting" ;;
    esac
  done

  cat >"$home/glance-api.conf" <<END
[DEFAULT]
transport_url = fake://
enabled_import_methods = [$methods]
worker_self_reference_url = $url
$stores
$limits
[database]
connection = mysql+pymysql://root@/glance?unix_socket=$MYSQL_SOCKET
[glance_store]
$default_store
[fast]
filesystem_store_datadir = $home/fast
[cheap]
filesystem_store_datadir = $home/cheap
[os_glance_staging_store]
filesystem_store_datadir = $home/staging
[os_glance_tasks_store]
filesystem_store_datadir = $home/tasks
[import_filtering_opts]
allowed_ports = []
allowed_hosts = [$hosts]
[image_import_opts]
image_import_plugins = [$plugins]
[image_conversion]
output_format = raw
[oslo_policy]
policy_file = $home/policy.yaml
[paste_deploy]
flavor = keystone
config_file = $TOOLS/os/etc/glance/glance-api-paste.ini
[keystone_authtoken]
www_authenticate_uri = $KEYSTONE
auth_url = $KEYSTONE
auth_type = password
username = admin
password = secret
project_name = admin
user_domain_id = default
project_domain_id = default
token_cache_time = $token_cache
END
  define glance "${environment[@]}" "${server[@]}"
  ready_at glance "$url/healthcheck"
  echo "$url" >"$DIR/url"
}
