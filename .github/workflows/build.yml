# This has not been run. Its steps have been, on Linux only.
name: Test and bundle
on: [push, pull_request]
permissions:
  contents: read
jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 40
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - uses: actions/setup-node@v5
        with:
          node-version-file: .node-version
      - name: All of the checks
        if: runner.os == 'Linux'
        run: |
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          .ci/run
      - name: Lint, and the tests that need no sandbox or Docker engine
        if: runner.os != 'Linux'
        run: >
          python packaging/bootstrap.py lint &&
          python packaging/bootstrap.py test tests/store tests/tools/test_contract.py
          tests/tools/test_read.py tests/tools/test_edit.py tests/tools/test_search.py
          tests/ui/test_chat.py tests/ui/test_settings.py tests/library/test_spec.py
      - name: Bundle
        run: |
          python packaging/bootstrap.py bundle
          tar -czf handrail.tar.gz -C dist handrail
      - uses: actions/upload-artifact@v4
        with:
          name: handrail-${{ runner.os }}
          path: handrail.tar.gz
