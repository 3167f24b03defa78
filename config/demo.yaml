# Generated scenes in COCO's formats: the very same rules, with no data to download.
name: demo
device: auto
threads: 1
compare: [encoder_decoder, soft, hard, grid, detection, instance, panoptic_single, panoptic]

data:
  source: demo
  limit: {train: 300, val: 40, test: 60}

grounding: {min_count: 5}

regions: {things: annotations, stuff: annotations, shards: 1}

features:
  default: {backbone: timm/resnet18.a1_in1k, cells: 4}

decoder: {embedding: 64, hidden: 64, attention: 32, dropout: 0.1, standardise: true}
xe: {epochs: 10, batch_images: 12, learning_rate: 1.0e-2}
scst: {epochs: 2, batch_images: 16, learning_rate: 5.0e-4, baseline: others, temperature: 0.5, dropout: false}
