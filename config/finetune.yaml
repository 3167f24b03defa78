# Your own photos and captions, from the default model. See docs/own-data.md.
name: finetune
device: auto
threads: 1
compare: [start, finetuned]

data:
  source: own
  folder: data/photos
  captions: data/captions.csv

# The starter learns every word of yours. The default model can spell any word.
vocabulary: {min_count: 1}

regions: {things: light, stuff: light, shards: 2, min_stuff_area: 0.005}

# A low rate, and no scheduled sampling, keep the grammar that the model has.
xe:
  # To fine-tune the quick model instead: start_from: starter, epochs: 12, learning_rate: 4.0e-4.
  start_from: default
  # A dozen validation photos would choose an epoch by chance, perhaps one with half a style.
  keep_best: last
  epochs: 3
  # With under 96 training photos, batches shrink so that an epoch still has a dozen steps.
  batch_images: 8
  learning_rate: 2.0e-4
  rate_decay: 0.9
  decay_every: 1
  sampling_max: 0

# These name no `model`, so they take over the starting model's, with its regions and features.
methods:
  start: {name: Starting model, train: false}
  finetuned: {name: Fine-tuned, self_critical: false}

claims:
  - {claim: Fine-tuning helps, method: finetuned, baseline: start}
