name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  ci:
    uses: ./.github/workflows/ci.yaml

  build:
    needs: ci
    strategy:
      matrix:
        include:
        - {arch: amd64, runner: ubuntu-24.04}
        - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    env:
      ARCH: ${{ matrix.arch }}
      GH_TOKEN: ${{ github.token }}
    steps:
    - uses: actions/checkout@v4
    - name: Build the image, and take the binary out of it
      run: |
        docker build -t osimage .
        test "$(docker run --rm osimage --version)" = "osimage ${GITHUB_REF_NAME#v}"
        docker cp "$(docker create osimage):/usr/local/bin/osimage" osimage
        tar -czf "osimage-linux-$ARCH.tar.gz" osimage LICENSE
    - name: Push the image
      run: |
        image="ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}-$ARCH"
        docker login ghcr.io -u "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
        docker tag osimage "$image"
        docker push "$image"
    - uses: actions/upload-artifact@v4
      with:
        name: ${{ matrix.arch }}
        path: osimage-linux-*.tar.gz

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
    - uses: actions/checkout@v4
    - uses: actions/download-artifact@v4
      with:
        path: dist
        merge-multiple: true
    - name: Publish the image, manifests, chart and binaries
      run: |
        image="ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}"
        docker login ghcr.io -u "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
        docker buildx imagetools create -t "$image" "$image-amd64" "$image-arm64"
        for variant in default beside-orc single-namespace; do
          sed -i "s|localhost/osimage:[^\"]*|$image|" "config/$variant/controller.yaml"
          kubectl kustomize "config/$variant" >"dist/osimage-$variant.yaml"
        done
        sed -i "s|^image: .*|image: $image|; /^# No image is published/d" config/chart/values.yaml
        helm package config/chart --destination dist
        (cd dist && sha256sum osimage-* >SHA256SUMS)
        gh release create "$GITHUB_REF_NAME" --generate-notes dist/*
