#!/usr/bin/env bash
# Checks a pull request on GitHub, or a merge request on GitLab, and keeps one comment on it up to date.
# It runs in the checkout, and exits as crdplan does.
#
#   CRDPLAN_TO          the paths for --to, one a line
#   CRDPLAN_RULES       the files for --rules, one a line
#   CRDPLAN_KUBECONFIG  the text of a kubeconfig. With it this runs `plan`, and without it `diff`
#   CRDPLAN_TOKEN       writes the comment
set -euo pipefail

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# The programs that render the pull request need neither secret, and no command line may show one.
printf '%s' "${CRDPLAN_KUBECONFIG:-}" >"$scratch/kubeconfig"
printf '%s' "${CRDPLAN_TOKEN:+Authorization: Bearer $CRDPLAN_TOKEN}" >"$scratch/authorization"
unset CRDPLAN_KUBECONFIG CRDPLAN_TOKEN

if [ -n "${GITLAB_CI:-}" ]; then
  branch=${CI_MERGE_REQUEST_TARGET_BRANCH_NAME:?this job runs only for merge requests}
  commit=$CI_COMMIT_SHA
  api=$CI_API_V4_URL
  comments=$api/projects/$CI_MERGE_REQUEST_PROJECT_ID/merge_requests/$CI_MERGE_REQUEST_IID/notes
  each_comment=$comments
  update_method=PUT
else
  branch=${GITHUB_BASE_REF:?this Action runs only for pull requests}
  if [ "$GITHUB_EVENT_NAME" != pull_request ]; then
    echo "Use the event pull_request. Under $GITHUB_EVENT_NAME the checkout may lack the change, which would then pass." >&2
    exit 1
  fi
  commit=$(jq -r .pull_request.head.sha "$GITHUB_EVENT_PATH")
  api=$GITHUB_API_URL
  each_comment=$api/repos/$GITHUB_REPOSITORY/issues/comments
  comments=$api/repos/$GITHUB_REPOSITORY/issues/$(jq -r .pull_request.number "$GITHUB_EVENT_PATH")/comments
  update_method=PATCH
  # The runner would obey a line of the pull request's text that looks like a workflow command.
  resume=$(head -c 32 /dev/urandom | git hash-object --stdin)
  echo "::stop-commands::$resume"
  trap 'rm -rf "$scratch"; echo "::$resume::"' EXIT
fi

flags=()
add_flags() {
  while read -r value; do
    [ -z "$value" ] || flags+=("$1=$value")
  done <<<"$2"
}
add_flags --to "${CRDPLAN_TO:?name the paths to check}"
add_flags --rules "${CRDPLAN_RULES:-}"

# The commit that the checkout and the target branch last had in common. What the branch gained since is no part of the change.
find_base() {
  local depth=()
  [ "$(git rev-parse --is-shallow-repository)" = false ] || depth=(--unshallow)
  # A checkout that kept no credentials cannot fetch, and may have the branch already.
  git fetch --quiet --no-tags "${depth[@]}" origin "+refs/heads/$branch:refs/remotes/origin/$branch" || true
  git merge-base HEAD "refs/remotes/origin/$branch"
}

# Writes report.json and report.md.
check() {
  local base status=0 plan=$scratch/plan.yaml
  base=$(find_base) || return 1
  local as_json=(diff "--base=$base" "${flags[@]}")
  local as_markdown=("${as_json[@]}")
  if [ -s "$scratch/kubeconfig" ]; then
    as_json=(plan "--base=$base" "${flags[@]}" "--out=$plan")
    as_markdown=(report plan.yaml)
  fi
  KUBECONFIG=$scratch/kubeconfig crdplan "${as_json[@]}" --format=json >"$scratch/report.json" || status=$?
  [ "$status" = 0 ] || [ "$status" = 3 ] || return "$status"
  # The report names the plan in its commands, as it is given here.
  (
    [ ! -e "$plan" ] || cd "$scratch"
    crdplan "${as_markdown[@]}" --format=markdown >"$scratch/report.md" || [ $? = 3 ]
  ) || return 1
  return "$status"
}

status=0
check || status=$?

# A comment is known by its last line. Each value of CRDPLAN_TO, and so each cluster, has its own.
marker="<!-- crdplan $(git hash-object --stdin <<<"$CRDPLAN_TO") -->"
{
  if [ "$status" = 0 ] || [ "$status" = 3 ]; then
    cat "$scratch/report.md"
    if jq -e 'any(.crds[]; .change != "unchanged")' "$scratch/report.json" >/dev/null; then
      printf '\n### Before you merge\n\nOn this branch, with access to the cluster:\n\n'
      printf '    crdplan plan%s --out=plan.yaml\n' "$(printf ' %q' "--base=origin/$branch" "${flags[@]}")"
      printf '    crdplan fix . --plan=plan.yaml    # commit and push its edits\n'
      printf '    crdplan apply plan.yaml           # it says when to merge\n'
    fi
  else
    # An earlier verdict must not stay in place.
    printf "## crdplan: Could not finish\n\nNothing was checked. The job's log has the cause.\n"
  fi
  printf '\n<sub>For commit %s.</sub>\n\n%s' "$commit" "$marker"
} >"$scratch/comment.md"
tee -a "${GITHUB_STEP_SUMMARY:-/dev/null}" <"$scratch/comment.md"
echo

# Prints the HTTP status, and leaves the body in `response`.
request() {
  curl --silent --show-error --max-time 60 --header "@$scratch/authorization" --header 'Content-Type: application/json' \
    --output "$scratch/response" --write-out '%{http_code}' "$@"
}

# Prints the status of the request that failed, or else that of the write.
write_comment() {
  local author='' page=1 id='' code
  # Anyone can copy the marker into a comment of their own. The token of a GitHub workflow or app has no user.
  if [ "$(request "$api/user")" = 200 ]; then
    author=$(jq -r .id "$scratch/response")
  fi
  while [ -z "$id" ]; do
    code=$(request "$comments?per_page=100&page=$page")
    [ "$code" = 200 ] || { echo "$code" && return; }
    [ "$(jq length "$scratch/response")" != 0 ] || break
    id=$(jq -r --arg marker "$marker" --arg author "$author" '
      first(.[] | select((.body // "") | endswith($marker))
                | select((.user // .author) | if $author == "" then .type == "Bot" else (.id | tostring) == $author end)
                | .id)' "$scratch/response")
    page=$((page + 1))
  done
  jq -Rs '{body: .}' "$scratch/comment.md" >"$scratch/body"
  if [ -n "$id" ]; then
    request --request "$update_method" --data-binary "@$scratch/body" "$each_comment/$id"
  else
    request --data-binary "@$scratch/body" "$comments"
  fi
}

code=403
[ ! -s "$scratch/authorization" ] || code=$(write_comment) || true
case $code in
  200 | 201) ;;
  403) echo "There is no comment, since this job may not write one. That is usual for a fork." >&2 ;;
  *)
    echo "The comment could not be written (HTTP status $code), so an earlier one may be out of date." >&2
    exit 1
    ;;
esac
exit "$status"
