shipped_entries = ''
families = [
  'classifier', 'coco', 'deeplab', 'deepstream-yolo', 'detr', 'imagenet', 'landmarks-retail', 'nanodet',
  'nanodet-plus', 'person-reidentification', 'ppocr', 'rt-detr', 'rt-detr-deployed', 'segmenter', 'ssd',
  'ultraface', 'vehicle-attributes', 'yolo-classify', 'yolo-end-to-end', 'yolo-rt-detr', 'yolo-rt-detr-scores',
  'yolo-semantic', 'yolov5', 'yolov8', 'yolox', 'yunet',
  'detector', 'selfie-segmentation', 'visual-wake-words',
  'face-mesh', 'face-mesh-attention', 'hand-landmarks', 'hrnet', 'movenet', 'movenet-multipose', 'pose-landmarks',
  'posenet', 'rtmpose', 'vitpose',
  'blazeface', 'blazeface-back', 'blazeface-full-range', 'centerface', 'coco-90',
  'damo-yolo', 'damo-yolo-legacy', 'deepstream-rt-detr', 'deepstream-yolo-split', 'efficientdet-lite-raw',
  'efficientdet-raw', 'fastestdet', 'mediapipe-palm', 'mediapipe-pose', 'picodet', 'picodet-decoded',
  'picodet-nms', 'ppyoloe', 'ppyoloe-nms', 'retinaface', 'scrfd', 'scrfd-keypoints', 'tf-object-detection',
  'tf-ssd', 'tf-ssd-fpn-raw', 'tf-ssd-raw', 'tf2-ssd', 'ultraface-raw', 'yolo-nas', 'yolo-nas-flat',
  'yolo-nas-nms', 'yolov5-p6-raw', 'yolov5-raw', 'yolov7-raw',
  'detr-coco', 'embedder',
  'gtcrn', 'silero-vad', 'silero-vad-8k',
]
foreach family : families
  shipped_entries += 'Family{"' + family + '", R"toml(' + import('fs').read(family + '.toml') + ')toml"},\n'
endforeach
configure_file(input: 'shipped.inc.in', output: 'shipped.inc', configuration: {'entries': shipped_entries})
