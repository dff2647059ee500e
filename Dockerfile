FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path . --root /install

FROM golang:1.25-bookworm AS helm
RUN CGO_ENABLED=0 go install helm.sh/helm/v3/cmd/helm@v3.19.0

FROM fluxcd/flux-cli:v2.8.8 AS flux

# The Job that `crdplan job` prints needs a shell, to join the parts of the plan. Rendering needs git, helm, flux and
# kubectl, which has Kustomize in it. The check of a merge request needs curl and jq.
FROM debian:bookworm-slim
# A CI runner clones as another user, and ssh refuses a user who has no name.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl git jq openssh-client \
    && rm -rf /var/lib/apt/lists/* \
    && git config --system safe.directory '*' \
    && useradd --uid 65532 --create-home crdplan
COPY --from=helm /go/bin/helm /usr/local/bin/
COPY --from=flux /usr/local/bin/flux /usr/local/bin/kubectl /usr/local/bin/
COPY --from=build /install/bin/crdplan /usr/local/bin/
COPY action/check.sh /usr/local/bin/crdplan-check
USER 65532
ENTRYPOINT ["crdplan"]
