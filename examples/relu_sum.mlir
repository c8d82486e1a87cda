func.func @main(%x: tensor<2x3xf32>) -> tensor<2x1xf32> {
  %0 = tosa.clamp %x min_val(0.0 : f32) max_val(6.0 : f32) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %1 = tosa.reduce_sum %0 axis(1) : (tensor<2x3xf32>) -> tensor<2x1xf32>
  return %1 : tensor<2x1xf32>
}
