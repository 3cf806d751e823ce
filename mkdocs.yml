site_name: explore-wrappers
site_dir: build/manual
use_directory_urls: false  # so that the pages also open from disk
hooks: [manual/hooks.py]
watch: [README.md, CHANGELOG.md, CONTRIBUTING.md]
not_in_nav: /benchmarks/

theme:
  name: material
  font: false  # the site loads nothing from another host
  features: [content.code.copy, navigation.footer, navigation.tabs]
extra_css: [stylesheets/manual.css]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.arithmatex: {generic: true, inline_syntax: [dollar], block_syntax: [dollar]}
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 2
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}  # GitHub's anchors

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}  # an entry may list several names
            docstring_section_style: list
            extensions: [manual/doctest_fences.py]
            filters: ["!^_"]
            line_length: 90
            merge_init_into_class: true
            separate_signature: true
            show_root_toc_entry: false
            show_source: false

nav:
  - Start:
      - Overview: index.md
      - installation.md
      - tutorial.md
      - moving.md
  - Guides:
      - bonuses.md
      - archive_resets.md
      - other_stacks.md
      - agents.md
      - actor_critics.md
      - compilation.md
      - envs.md
      - driving.md
      - bandits.md
      - bandit_service.md
  - Methods:
      - methods.md
      - Bonuses:
          - auto: auto.md
          - counts: methods/counts.md
          - feature_counts: methods/feature_counts.md
          - hash: methods/hash.md
          - hash_autoencoder: methods/hash_autoencoder.md
          - pseudo_counts: methods/pseudo_counts.md
          - pseudo_counts_pixelcnn: methods/pseudo_counts_pixelcnn.md
          - exemplar: methods/exemplar.md
          - exemplar_k: methods/exemplar_k.md
          - rnd: methods/rnd.md
          - icm: methods/icm.md
          - vime: methods/vime.md
          - disagreement: methods/disagreement.md
          - re3: methods/re3.md
          - noveld: methods/noveld.md
          - ride: methods/ride.md
          - e3b: methods/e3b.md
          - ngu: methods/ngu.md
          - deir: methods/deir.md
          - etd: methods/etd.md
      - Agents:
          - methods/qrdqn.md
          - methods/dltv.md
          - methods/bootstrapped_dqn.md
          - methods/intrinsic_ppo.md
          - VPC: methods/vpc.md
      - methods/bandits.md
  - The zoo:
      - zoo.md
      - training.md
      - hyperparameters.md
      - diagnosis.md
      - experiments.md
      - export.md
      - python_api.md
  - Results:
      - results.md
      - performance.md
  - Reference:
      - reference.md
      - API:
          - api/explore_wrappers.md
          - api/sb3.md
          - api/bandits.md
          - api/zoo.md
      - cli.md
      - formats.md
      - bibliography.md
      - CHANGELOG.md
  - Development:
      - CONTRIBUTING.md
      - architecture.md
