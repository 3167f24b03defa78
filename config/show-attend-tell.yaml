# The set-up of "Show, Attend and Tell" on all of COCO. Its methods need no segmenter.
name: coco-show-attend-tell
compare: [soft, hard]

features:
  default: {backbone: torchvision/vgg19, crop: 224, cells: 14}

decoder: {embedding: 512, hidden: 1800, attention: 512}

xe:
  keep_best: bleu4
  patience: 5
  bucket_by_length: true
  batch_images: 64
  learning_rate: 2.0e-4
  rate_decay: 1
  weight_decay: 0
  clip: 5  # Its loss is summed over a caption, so gradients are ten times the mean's.
  sampling_max: 0
