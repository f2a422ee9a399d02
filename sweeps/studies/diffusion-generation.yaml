# "How Does Diffusion Influence Pretrained Language Models on Out-of-Distribution Data?",
# Table 3, at the paper's scale: it needs GPUs. The paper gives no max_length.
# Without weight decay, the optimiser is the paper's plain Adam.
name: diffusion-generation
description: Generation by the reverse process
kind: detection
data:
  sst2: sst2
  multi30k: multi30k
id: [sst2]
ood: [multi30k]
models:
  - {name: FacebookAI/roberta-large, label: RoBERTa-Large}
detectors: [diffusion]
seeds: [0, 1, 2]
train: {steps: 160000, batch_size: 16, learning_rate: 5.0e-5, weight_decay: 0, max_length: 512}
diffusion:
  t: [700]
  s: [20000, 80000, 160000]
analyses:
  generation: {judge: openai-community/gpt2, samples: 1000, steps: 1000}
quote_paper: true
