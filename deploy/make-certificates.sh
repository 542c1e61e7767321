#!/usr/bin/env bash
# Makes a private authority and a certificate for each host, for sites without an authority of their own.
#   deploy/make-certificates.sh OUTPUT_FOLDER HOST...
# Copy the files in OUTPUT_FOLDER/HOST/ to deploy/secrets/ on that host. Run it again to renew: the authority is kept.
set -euo pipefail

if (($# < 2)); then
    echo "usage: $0 OUTPUT_FOLDER HOST..." >&2
    exit 2
fi
mkdir -p "$1"
cd "$1"
shift

new_key=(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc)

if [[ ! -f ca.key ]]; then
    "${new_key[@]}" -days 3650 -subj "/CN=Dossier authority" -keyout ca.key -out ca.crt \
        -addext "keyUsage=critical,keyCertSign"
fi

for host in "$@"; do
    mkdir -p "$host"
    if [[ $host =~ ^[0-9.]+$ ]]; then kind=IP; else kind=DNS; fi
    "${new_key[@]}" -days 825 -subj "/CN=$host" -CA ca.crt -CAkey ca.key -keyout "$host/tls.key" -out "$host/tls.crt" \
        -addext "subjectAltName=$kind:$host" -addext "basicConstraints=critical,CA:FALSE" \
        -addext "extendedKeyUsage=serverAuth"
    cp ca.crt "$host/"
done
