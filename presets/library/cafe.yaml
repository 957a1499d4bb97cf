name: cafe
description: A mobile phone in a busy cafe, with voices and clatter.
device: mobile
room: cafe
noise: cafe
snr_db: 12
codec: amr-nb
