#!/bin/sh
# Runs Grafana with a random admin password, kept in its data volume, unless one is given.
set -eu

if [ -z "${GF_SECURITY_ADMIN_PASSWORD:-}" ]; then
  file="${GF_PATHS_DATA:-/var/lib/grafana}/admin-password"
  [ -s "$file" ] || (umask 077 && head -c 18 /dev/urandom | base64 >"$file")
  GF_SECURITY_ADMIN_PASSWORD=$(cat "$file")
  # Grafana would fall back to "admin".
  [ -n "$GF_SECURITY_ADMIN_PASSWORD" ] || exit 1
  export GF_SECURITY_ADMIN_PASSWORD
fi
exec "$@"
