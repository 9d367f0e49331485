/* Builds the digit classifier, saves it, loads it again and runs it on one picture.
 *
 *   classify examples/digits/digits.onnx digits.planish
 */
#include <planish/planish.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 8, DIGITS = 10 };

static const char* const kPicture[SIDE] = {
    "  ##### ", "  ##### ", "     ## ", "  ##### ", "  ##### ", "    ##  ", "   ##   ", "   ##   ",
};

static void check(PlanishError* error) {
  if (error == NULL) return;
  fprintf(stderr, "%s: %s\n", planish_code_name(planish_error_code(error)), planish_error_message(error));
  planish_error_free(error);
  exit(1);
}

static void compile(const char* model_path, const char* engine_path) {
  const PlanishSource model = {.struct_size = sizeof model, .path = model_path};
  const PlanishNamedInt batch = {"batch", 1};
  const PlanishBuildOptions options = {.struct_size = sizeof options, .dims = &batch, .dim_count = 1};
  PlanishEngine* engine;
  check(planish_build(&model, &options, &engine));
  check(planish_engine_save(engine, engine_path, 0));
  planish_engine_free(engine);
}

static int classify(const char* engine_path, const float* pixels) {
  const PlanishSource file = {.struct_size = sizeof file, .path = engine_path};
  PlanishEngine* engine;
  PlanishContext* context;
  size_t input;
  check(planish_load(&file, NULL, &engine));
  check(planish_engine_input_index(engine, "images", &input));
  check(planish_context_new(engine, NULL, &context));
  planish_engine_free(engine);

  const PlanishTensor image = {
      .dtype = PLANISH_FLOAT32, .rank = 4, .shape = {1, 1, SIDE, SIDE}, .data = pixels};
  PlanishTensor result;
  check(planish_context_set_input(context, input, &image));
  check(planish_context_run(context, NULL));
  check(planish_context_output(context, 0, &result));

  const float* probabilities = result.data;
  int best = 0;
  for (int digit = 1; digit < DIGITS; ++digit) {
    if (probabilities[digit] > probabilities[best]) best = digit;
  }
  planish_context_free(context);
  return best;
}

int main(int argc, char** argv) {
  if (argc != 3) {
    fprintf(stderr, "usage: classify MODEL ENGINE\n");
    return 2;
  }
  float pixels[SIDE * SIDE];
  for (int i = 0; i < SIDE * SIDE; ++i) pixels[i] = kPicture[i / SIDE][i % SIDE] == '#' ? 1.0F : 0.0F;
  compile(argv[1], argv[2]);
  printf("The picture shows a %d.\n", classify(argv[2], pixels));
  return 0;
}
