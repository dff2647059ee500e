name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          # The container sets the oldest glibc that the binary runs on, whatever the runner has.
          - { os: ubuntu-24.04, container: "rust:1.95-bookworm", target: x86_64-unknown-linux-gnu }
          - { os: ubuntu-24.04-arm, container: "rust:1.95-bookworm", target: aarch64-unknown-linux-gnu }
          - { os: macos-latest, target: aarch64-apple-darwin }
          - { os: windows-latest, target: x86_64-pc-windows-msvc }
    runs-on: ${{ matrix.os }}
    container: ${{ matrix.container }}
    defaults:
      run:
        shell: bash
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v6
      - run: rustup toolchain install 1.95 --profile minimal
      - name: Build, try and pack
        run: |
          cargo +1.95 install --locked --path . --root stage --no-track
          example=testdata/field-renamed
          stage/bin/crdplan plan --from "$example/old.yaml" --objects "$example/objects.yaml" --to "$example/new.yaml" --rules "$example/rules.yaml"
          stage/bin/crdplan man > stage/crdplan.1
          for shell in bash zsh fish powershell; do stage/bin/crdplan completions "$shell" > "stage/crdplan.$shell"; done
          cp -R LICENSE README.md helm-plugins stage/
          tar -czf "crdplan-$GITHUB_REF_NAME-$TARGET.tar.gz" -C stage .
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.target }}
          path: crdplan-*.tar.gz

  publish:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          merge-multiple: true
      - run: |
          sha256sum crdplan-*.tar.gz > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --generate-notes crdplan-*.tar.gz SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}

  # The image that `crdplan job` runs. The repository variable IMAGE names it, without a tag. The workflow's own token
  # is enough for GitHub's registry; for another, set the secrets IMAGE_USER and IMAGE_PASSWORD.
  image:
    if: vars.IMAGE != ''
    strategy:
      matrix:
        include:
          - { os: ubuntu-24.04, architecture: amd64 }
          - { os: ubuntu-24.04-arm, architecture: arm64 }
    runs-on: ${{ matrix.os }}
    permissions:
      contents: read
      packages: write
    env:
      TAG: ${{ vars.IMAGE }}:${{ github.ref_name }}-${{ matrix.architecture }}
    steps:
      - uses: actions/checkout@v6
      - name: Build and try
        run: |
          docker build --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" --tag "$TAG" .
          docker run --rm --volume "$PWD/testdata/field-renamed:/example:ro" --workdir /example "$TAG" \
            plan --from old.yaml --objects objects.yaml --to new.yaml --rules rules.yaml
      - name: Push
        env:
          IMAGE_USER: ${{ secrets.IMAGE_USER || github.actor }}
          IMAGE_PASSWORD: ${{ secrets.IMAGE_PASSWORD || github.token }}
        run: |
          docker login "${TAG%%/*}" --username "$IMAGE_USER" --password-stdin <<< "$IMAGE_PASSWORD"
          docker push "$TAG"

  image-index:
    needs: [build, image]
    runs-on: ubuntu-24.04
    permissions:
      packages: write
    steps:
      - name: Publish both architectures under one tag
        env:
          TAG: ${{ vars.IMAGE }}:${{ github.ref_name }}
          IMAGE_USER: ${{ secrets.IMAGE_USER || github.actor }}
          IMAGE_PASSWORD: ${{ secrets.IMAGE_PASSWORD || github.token }}
        run: |
          docker login "${TAG%%/*}" --username "$IMAGE_USER" --password-stdin <<< "$IMAGE_PASSWORD"
          docker buildx imagetools create --tag "$TAG" "$TAG-amd64" "$TAG-arm64"
