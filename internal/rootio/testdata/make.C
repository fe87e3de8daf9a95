// Makes the files of this folder: root -l -b -q make.C
// Entry i of each tree has number = i, and i mod 5 values that equal i.
void fill(TTree& tree, int from, int to)
{
  static int number, count, values[5];
  if (from == 0) {
    tree.Branch("number", &number, "number/I", 400);
    tree.Branch("count", &count, "count/I", 400);
    tree.Branch("values", values, "values[count]/I", 1000);
  }
  for (number = from; number < to; number++) {
    count = number % 5;
    std::fill(values, values + 5, number);
    tree.Fill();
  }
}

void make()
{
  for (auto [name, setting] : std::map<std::string, int>{{"zlib", 101}, {"xz", 201}, {"lz4", 404}, {"zstd", 505}}) {
    TFile file((name + ".root").c_str(), "recreate", "", setting);
    TTree tree("tree", "");
    fill(tree, 0, 300);
    tree.Write();
    std::vector<float> halves(1000, 0.5);
    file.WriteObject(&halves, "halves");
  }
  // Saved twice and never closed: the last baskets are inside the tree's record.
  TFile file("unclosed.root", "recreate");
  TTree tree("tree", "");
  fill(tree, 0, 100);
  tree.AutoSave("overwrite");
  fill(tree, 100, 300);
  tree.AutoSave("overwrite");
  _exit(0);
}
