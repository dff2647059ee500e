#!/usr/bin/env bash
# Puts the release that has this Action's version on the job's PATH, unless a crdplan is there already.
set -euo pipefail
if command -v crdplan >/dev/null; then
  exit 0
fi

version=$(sed -n 's/^version = "\(.*\)"$/\1/p' "$GITHUB_ACTION_PATH/Cargo.toml")
case "$RUNNER_OS/$RUNNER_ARCH" in
  Linux/X64) target=x86_64-unknown-linux-gnu ;;
  Linux/ARM64) target=aarch64-unknown-linux-gnu ;;
  *)
    echo "The Action installs crdplan only on Linux. Put it on PATH in an earlier step." >&2
    exit 1
    ;;
esac

archive="crdplan-v$version-$target.tar.gz"
cd "$(mktemp -d "$RUNNER_TEMP/crdplan.XXXXXX")"
for file in "$archive" SHA256SUMS; do
  curl --fail --silent --show-error --location --retry 3 --output "$file" \
    "$GITHUB_SERVER_URL/$CRDPLAN_REPOSITORY/releases/download/v$version/$file"
done
grep --fixed-strings " $archive" SHA256SUMS | sha256sum --check --quiet
tar -xzf "$archive"
echo "$PWD/bin" >>"$GITHUB_PATH"
